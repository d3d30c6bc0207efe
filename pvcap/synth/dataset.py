"""Writing procedural rooms as a raw ScanNet folder, with ScanRefer's caption files."""

import shutil
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import xxhash

from pvcap.errors import PvcapError
from pvcap.geometry import group_boxes, transform_points
from pvcap.io import scannet
from pvcap.io.folder import GENERATED
from pvcap.label_names import NYU40
from pvcap.parallel import run_tasks
from pvcap.synth.furniture import KINDS
from pvcap.synth.layouts import furnish
from pvcap.synth.scanner import Mesh, scan
from pvcap.synth.sentences import describe, true_phrases
from pvcap.synth.surfaces import SHELL
from pvcap.text import tokenize

MAX_SCENES = 10_000
FACTS = ".facts.json"

_LEAST_SEEN = 0.04  # square metres; a smaller glimpse of an object is left unannotated


def write_dataset(
    folder: str | PathLike[str],
    scenes: int = 40,
    seed: int = 0,
    *,
    spacing: float = 0.025,
    unusual: bool = False,
    workers: int | None = None,
) -> None:
    """Generate rooms whose vertices are `spacing` metres apart. Every fifth is for validation.

    A room depends on the seed, the spacing and its number alone. Rooms generated in `folder`
    before are replaced, and a folder that holds anything else is refused.
    """
    root = Path(folder)
    if not 0 < scenes <= MAX_SCENES:
        raise PvcapError(f"The number of scenes must be 1 to {MAX_SCENES:,}, not {scenes:,}.")
    if not 0.01 <= spacing <= 0.2:
        raise PvcapError(f"The spacing must be 0.01 to 0.2 metres, not {spacing}.")
    _clear(root)
    names = [f"scene{index:04d}_00" for index in range(scenes)]
    _write_marker(root, names, finished=False)

    labels = {name: name for name in SHELL} | {name: kind.nyu40 for name, kind in KINDS.items()}
    rows = [
        f"{number}\t{name}\t{NYU40.index(label)}\t{label}\n"
        for number, (name, label) in enumerate(labels.items(), 1)
    ]
    (root / scannet.LABEL_MAP).write_text("id\traw_category\tnyu40id\tnyu40class\n" + "".join(rows))

    scans = root.resolve() / "scans"
    tasks = [(scans / name, (seed, index), spacing, unusual) for index, name in enumerate(names)]
    records = list(run_tasks(_write_scan, tasks, "Generating rooms", workers, worth_a_process=24))
    for split in ("train", "val"):
        chosen = [index for index in range(scenes) if (index % 5 == 4) == (split == "val")]
        (root / f"scannetv2_{split}.txt").write_text("".join(f"{names[i]}\n" for i in chosen))
        sentences = [record for index in chosen for record in records[index]]
        (root / f"ScanRefer_filtered_{split}.json").write_bytes(orjson.dumps(sentences))
    _write_marker(root, names, finished=True)


def _write_marker(root: Path, names: list[str], finished: bool) -> None:
    """Say that the rooms are generated, and list every file that a later run may replace.

    Real scans have the same names, so finished files are listed with their checksums.
    """
    suffixes = scannet.MESH, scannet.SEGMENTS, scannet.AGGREGATION, scannet.INFO, FACTS
    files = [scannet.LABEL_MAP]
    for split in ("train", "val"):
        files += [f"scannetv2_{split}.txt", f"ScanRefer_filtered_{split}.json"]
    files += [f"scans/{name}/{name}{suffix}" for name in names for suffix in suffixes]
    lines = [_signed(root, file) for file in files] if finished else files
    heading = "`pvcap synth` generated these rooms and sentences. They are not ScanNet's."
    (root / GENERATED).write_text("\n".join([heading, "", *lines, ""]))


def _signed(root: Path, file: str) -> str:
    return f"{file} {xxhash.xxh3_64_hexdigest((root / file).read_bytes())}"


def _clear(root: Path) -> None:
    marker = root / GENERATED
    lines = set(marker.read_text().splitlines() if marker.is_file() else ())
    listed = {line.partition(" ")[0] for line in lines}
    for path in root.rglob("*"):
        file = path.relative_to(root).as_posix()
        if path == marker or file in lines or (path.is_dir() and not path.is_symlink()):
            continue
        if file not in listed or _signed(root, file) not in lines:
            raise PvcapError(f"{root}: holds {path}, which pvcap did not make. Use a new folder.")
    shutil.rmtree(root / "scans", ignore_errors=True)
    root.mkdir(parents=True, exist_ok=True)


def _write_scan(
    folder: Path, seed: tuple[int, int], spacing: float, unusual: bool
) -> list[dict[str, Any]]:
    """Write one scan's files, and return its ScanRefer records."""
    name, random = folder.name, np.random.default_rng(seed)
    room = furnish(random, unusual)
    mesh = scan(room, spacing)
    labels = [*SHELL, *(item.name for item in room.items)]
    seen = np.bincount(mesh.group, minlength=len(labels)) * spacing**2 > _LEAST_SEEN
    annotated = random.permutation(np.flatnonzero(seen)).tolist()  # its index is the object id

    # Aligned, the room is centred on the origin. The file has it turned and moved.
    yaw = random.uniform(0, 2 * np.pi)
    alignment = np.eye(4)
    alignment[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
    alignment[:3, 3] = random.uniform([-5, -5, -0.15], [5, 5, 0])
    alignment = alignment.round(6)
    centred = mesh.xyz - [room.width / 2, room.depth / 2, 0]

    folder.mkdir(parents=True)
    _write_ply(
        folder / (name + scannet.MESH), transform_points(centred, np.linalg.inv(alignment)), mesh
    )
    numbers = " ".join(f"{number:.6f}" for number in alignment.ravel())
    info = f"axisAlignment = {numbers}\nsceneType = {room.kind.capitalize()}\n"
    (folder / (name + scannet.INFO)).write_text(info)

    segments = np.searchsorted(mesh.patch, mesh.patch)  # as in ScanNet, named after a vertex
    listing = {"sceneId": name, "segIndices": segments}
    content = orjson.dumps(listing, option=orjson.OPT_SERIALIZE_NUMPY)
    (folder / (name + scannet.SEGMENTS)).write_bytes(content)
    firsts = np.flatnonzero(segments == np.arange(len(segments)))
    groups = [
        {
            "id": id_,
            "objectId": id_,
            "segments": firsts[mesh.group[firsts] == group].tolist(),
            "label": labels[group],
        }
        for id_, group in enumerate(annotated)
    ]
    aggregation = {"sceneId": name, "segGroups": groups, "segmentsFile": name + scannet.SEGMENTS}
    (folder / (name + scannet.AGGREGATION)).write_bytes(orjson.dumps(aggregation))

    objects = {id_: group for id_, group in enumerate(annotated) if group >= len(SHELL)}
    items = [room.items[group - len(SHELL)] for group in objects.values()]
    boxes = group_boxes(mesh.xyz.astype(np.float32), mesh.group.astype(np.int32), len(labels))
    described = describe(room, items, boxes := boxes[list(objects.values())])
    facts = {str(id_): sorted(true_phrases(room, items, boxes, k)) for k, id_ in enumerate(objects)}
    (folder / (name + FACTS)).write_bytes(orjson.dumps(facts))
    return [
        {
            "scene_id": name,
            "object_id": str(id_),
            "object_name": item.name.replace(" ", "_"),
            "ann_id": str(number),
            "description": sentence,
            "token": tokenize(sentence),
        }
        for id_, item, sentences in zip(objects, items, described, strict=True)
        for number, sentence in enumerate(sentences)
    ]


def _write_ply(path: Path, xyz: np.ndarray, mesh: Mesh) -> None:
    from trimesh import Trimesh  # on use: it takes longer than all of pvcap

    Trimesh(xyz, mesh.faces, vertex_colors=mesh.rgb, process=False).export(path)
