"""Are a model's captions true, and does its grounding use relations? The scene graph is no judge.

python -m benchmarks.truth simulated FOLDER --seed 8
python -m benchmarks.truth real DB BOXES NAMES LABEL_MAP --rooms odd
"""

import csv
import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import pvcap
from benchmarks.relations import is_relation_only, sentences_of
from pvcap import metrics
from pvcap.db import build_database, open_store
from pvcap.geometry import box_iou
from pvcap.label_names import INDOOR
from pvcap.model import Network
from pvcap.scene import Scene
from pvcap.synth import phrases_in, subject_of, write_dataset
from pvcap.synth.scannet_files import FACTS_SUFFIX
from pvcap.synth.sentences import names_in
from pvcap.train.predictions import predict_scan

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

_IOU = 0.25
_NEIGHBOUR_METRES = 1.5
_FAR_CLAUSE = re.compile(r"\b(farthest|furthest|far) from [^.,]*")


def broader_names(name: str) -> set[str]:
    """An office chair is truly called a chair, but not the other way round."""
    words = name.split()
    return {name, words[-1], "object"} | ({"chair"} if name == "armchair" else set())


def caption_fault(caption: str, name: str, colour: str | None, true_phrases: set[str]) -> str:
    """What is false of a simulated object, or ''. What the simulator cannot bear out is false."""
    named, named_colour = subject_of(caption)
    if named not in broader_names(name) and not (name == "equipment" and named == "object"):
        return "class"
    if named_colour not in (None, colour):
        return "colour"
    allowed = set(true_phrases)
    for phrase in true_phrases:
        for anchor in names_in(phrase):
            others = {phrase.replace(anchor, word) for word in broader_names(anchor)}
            allowed |= others | {other.replace("other ", "") for other in others}
            allowed |= {other.replace(" the ", " the other ", 1) for other in others}
    phrases = phrases_in(caption.replace(" another ", " the other "))
    judged_names = {named, *(anchor for phrase in phrases for anchor in names_in(phrase))}
    return "" if set(phrases) <= allowed and set(names_in(caption)) <= judged_names else "relation"


def grounding_hits(model: Network, scene: Scene) -> dict[str, list[bool]]:
    """For each way of answering, whether it found the object of each relation-only sentence."""
    queries = [query for query in sentences_of(scene.objects) if is_relation_only(query[1])]
    sentences = {index: tokens for index, (_, tokens) in enumerate(queries)}
    true_boxes = scene.objects.boxes[[row for row, _ in queries]]
    hits = {}
    for mode, boxes_title in (("best", "detected boxes"), ("given", "given boxes")):
        for checked, title in ((False, "head alone"), (True, "with the graph")):
            options = {"sentences": sentences, "grounding_mode": mode, "checked": checked}
            scan = predict_scan(model, scene, metrics.get_protocol(), caption=False, **options)
            least_iou = 0.999 if mode == "given" else _IOU
            hits[f"{boxes_title}, {title}"] = [
                box_iou(boxes, truth[None]).max(initial=0) >= least_iou
                for boxes, truth in zip(scan.grounded_boxes.values(), true_boxes, strict=True)
            ]
    listed_boxes = model.caption(scene, checked=False).boxes
    best_ious = box_iou(listed_boxes, true_boxes).max(axis=0, initial=0)
    hits["the best choice among the listed boxes"] = list(best_ious >= _IOU)
    classes = scene.objects.classes
    hits["true class and chance"] = [1 / (classes == classes[row]).sum() for row, _ in queries]
    return hits


@app.command()
def simulated(
    folder: Annotated[Path, typer.Argument(help="Where the rooms are made, or were made before.")],
    seed: int = 8,
    rooms: int = 100,
    checkpoint: str = "indoor",
    captions: bool = True,
    grounding: bool = True,
    show: Annotated[bool, typer.Option(help="Print each false caption.")] = False,
) -> None:
    """Judge by the simulator's own facts, on rooms of a seed that the model has not learned."""
    if not folder.exists():
        write_dataset(folder / "rooms", rooms, seed)
        build_database(folder / "rooms", folder / "db.zarr")
    model = pvcap.load(checkpoint)
    faults = {"checked": Counter(), "head alone": Counter()}
    hits: dict[str, list[bool]] = {}
    for scene in open_store(folder / "db.zarr"):
        truth = scene.objects
        facts_file = folder / "rooms" / "scans" / scene.name / (scene.name + FACTS_SUFFIX)
        facts = json.loads(facts_file.read_bytes())
        for title, counts in faults.items() if captions else ():
            found = model.caption(scene, checked=title == "checked")
            for row, match in enumerate(metrics.match_boxes(found.boxes, truth.boxes, _IOU)):
                if match < 0:
                    continue
                _, colour = subject_of(truth.captions[row][0])
                caption = found.captions[match]
                fault = caption_fault(
                    caption, truth.names[row], colour, {*facts[str(truth.ids[row])]}
                )
                counts[fault] += 1
                if show and fault and title == "checked":
                    print(
                        f"{fault}, {found.scores[match]:.2f}: {caption} | {truth.captions[row][0]}"
                    )
        for title, values in grounding_hits(model, scene).items() if grounding else ():
            hits.setdefault(title, []).extend(values)
    for title, counts in faults.items() if captions else ():
        share = {fault: f"{100 * count / counts.total():.1f}" for fault, count in counts.items()}
        print(f"Captions, {title}: {share.pop('')}% of {counts.total():,} are true. False: {share}")
    for title, values in hits.items():
        print(f"Relation only, {title}: {100 * np.mean(values):.1f}% of {len(values):,}")


@app.command()
def real(
    db: Annotated[str, typer.Argument(help="ScanNet scans, aligned.")],
    boxes: Annotated[Path, typer.Argument(help="The folder of their *_aligned_bbox.npy.")],
    names: Annotated[Path, typer.Argument(help="A folder of SCAN.json: raw names, by object id.")],
    label_map: Annotated[Path, typer.Argument(help="scannetv2-labels.combined.tsv.")],
    rooms: Annotated[str | None, typer.Option(help="even or odd. By default all.")] = None,
    checkpoint: str = "indoor",
    show: Annotated[bool, typer.Option(help="Print each caption with a false neighbour.")] = False,
) -> None:
    """Judge the neighbours that captions name by ScanNet's true boxes.

    A neighbour is really there if another object within 1.5 m has its NYU40 label. Where that label
    is a catch-all such as `otherprop`, the two names must end in the same word instead.
    """
    with label_map.open(newline="") as file:
        label_of = {
            r["raw_category"]: r["nyu40class"] for r in csv.DictReader(file, delimiter="\t")
        }

    def is_called(raw_name: str, name: str) -> bool:
        if not INDOOR[name].startswith("other"):
            return label_of.get(raw_name, "").replace("refridgerator", "refrigerator").replace(
                " ", ""
            ) == INDOOR[name].replace(" ", "")
        return raw_name.split()[-1].rstrip("s") == name.split()[-1].rstrip("s")

    model = pvcap.load(checkpoint)
    parities = {None: (0, 1), "even": (0,), "odd": (1,)}[rooms]
    counts = {"checked": Counter(), "head alone": Counter()}
    for scene in open_store(db):
        if int(re.search(r"\d+", scene.name)[0]) % 2 not in parities:
            continue
        table = np.load(boxes / f"{scene.name}_aligned_bbox.npy")
        all_names = json.loads((names / f"{scene.name}.json").read_bytes())
        raw_names = [all_names[id_] for id_ in table[:, 7].astype(int)]
        for title, count in counts.items():
            found = model.caption(scene, checked=title == "checked")
            ious = box_iou(found.boxes, table[:, :6])
            for box, name, caption, iou in zip(
                found.boxes, found.names, found.captions, ious, strict=True
            ):
                subject, *neighbours = names_in(_FAR_CLAUSE.sub("", caption)) or [None]
                count["captions"] += 1
                count["misnamed"] += subject not in broader_names(name)
                gaps = abs(table[:, :3] - box[:3]) - (table[:, 3:6] + box[3:]) / 2
                is_near = np.linalg.norm(gaps.clip(0), axis=1) <= _NEIGHBOUR_METRES
                is_near[iou.argmax()] &= iou.max() < _IOU  # not the object itself
                is_restated = f"the {subject} is" in caption or f"the {subject} are" in caption
                for neighbour in set(neighbours) - ({subject} if is_restated else set()):
                    is_there = any(
                        is_called(raw_names[k], neighbour) for k in np.flatnonzero(is_near)
                    )
                    count["neighbours"] += 1
                    count["there"] += is_there
                    if show and not is_there and title == "checked":
                        print(f"{scene.name}: no {neighbour}: {caption}")
                if show and subject not in broader_names(name) and title == "checked":
                    print(f"{scene.name}: {name}: {caption}")
    for title, count in counts.items():
        print(
            f"{title.capitalize()}: {100 * count['there'] / count['neighbours']:.1f}% of "
            f"{count['neighbours']:,} named neighbours are within 1.5 m. "
            f"{count['misnamed']} of {count['captions']:,} captions disagree with their class."
        )


if __name__ == "__main__":
    app()
