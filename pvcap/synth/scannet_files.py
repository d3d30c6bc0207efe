"""One simulated scan as a raw ScanNet scan's files, with its facts beside them."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.geometry import transform_points
from pvcap.io.datasets import scannet
from pvcap.io.rgbd import write_frames
from pvcap.synth.scanner import ScanMesh
from pvcap.synth.sentences import true_phrases
from pvcap.synth.simulation import SimulationSettings, scan_name, simulate_scan

FACTS_SUFFIX = ".facts.json"
"""The suffix of the file that lists, by object id, every phrase that is true of the object."""

SCAN_FILE_SUFFIXES = scannet.MESH, scannet.SEGMENTS, scannet.AGGREGATION, scannet.INFO, FACTS_SUFFIX
"""The suffixes of all the files of one scan."""

_PLY_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgba", "u1", 4)])
_PLY_FACE = np.dtype([("num_corners", "u1"), ("vertices", "<i4", 3)])
_PLY_HEADER = """ply
format binary_little_endian 1.0
element vertex {}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
property uchar alpha
element face {}
property list uchar int vertex_indices
end_header
"""


def write_scan(
    scans_folder: Path, settings: SimulationSettings, index: int
) -> list[dict[str, Any]]:
    """Simulate a scan, and write its files.

    Args:
        scans_folder: The folder in which the scan's folder is created.
        settings: The dataset's settings.
        index: The scan's number in its dataset.

    Returns:
        The scan's sentences, as ScanRefer's JSON records.
    """
    name = scan_name(index)
    scan = simulate_scan(settings, index)
    alignment = _random_alignment(np.random.default_rng((settings.seed, index)))
    alignment_text = " ".join(f"{number:.6f}" for number in alignment.ravel())
    info = f"axisAlignment = {alignment_text}\nsceneType = {scan.room_kind.capitalize()}\n"

    # Each annotated instance is one segment. The last segment holds all that is not annotated.
    # `instance` is each vertex's index into `labels`, or -1.
    instance = scan.mesh.instance
    labels = scan.labels
    segments = {"sceneId": name, "segIndices": np.where(instance < 0, len(labels), instance)}
    groups = [
        {"id": row, "objectId": row, "segments": [row], "label": label}
        for row, label in enumerate(labels)
    ]
    aggregation = {"sceneId": name, "segGroups": groups, "segmentsFile": name + scannet.SEGMENTS}
    facts = scan.facts
    phrases = {str(row): true_phrases(facts, row) for row in range(len(facts.names))}
    contents = {
        scannet.MESH: _encode_ply(scan.mesh, np.linalg.inv(alignment)),
        scannet.INFO: info.encode(),
        scannet.SEGMENTS: orjson.dumps(segments, option=orjson.OPT_SERIALIZE_NUMPY),
        scannet.AGGREGATION: orjson.dumps(aggregation),
        FACTS_SUFFIX: orjson.dumps(phrases),
    }
    (scans_folder / name).mkdir(parents=True)
    for suffix, content in contents.items():
        (scans_folder / name / (name + suffix)).write_bytes(content)
    if scan.frames is not None:
        write_frames(scans_folder / name, scan.frames.transformed(np.linalg.inv(alignment)))
    return [
        {
            "scene_id": name,
            "object_id": str(caption.object_id),
            "object_name": labels[caption.object_id].replace(" ", "_"),
            "ann_id": caption.annotation_id,
            "description": caption.text,
            "token": caption.tokens,
        }
        for caption in scan.captions
    ]


def _random_alignment(np_rng: np.random.Generator) -> np.ndarray:
    """Draw the (4, 4) axis alignment, which maps the file's frame to the simulator's.

    As in ScanNet, the file holds the room turned and moved. Aligned, it is centred on the origin.
    """
    yaw = np_rng.uniform(0, 2 * np.pi)
    alignment = np.eye(4)
    alignment[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
    alignment[:3, 3] = np_rng.uniform([-5, -5, -0.15], [5, 5, 0])
    return alignment.round(6)


def _encode_ply(mesh: ScanMesh, matrix: np.ndarray) -> bytes:
    """Encode a mesh as a binary PLY file, after transforming it by a (4, 4) matrix."""
    vertices = np.empty(len(mesh.xyz), _PLY_VERTEX)
    faces = np.empty(len(mesh.faces), _PLY_FACE)
    vertices["xyz"] = transform_points(mesh.xyz, matrix)
    vertices["rgba"] = 255
    vertices["rgba"][:, :3] = mesh.rgb
    faces["num_corners"] = 3
    faces["vertices"] = mesh.faces
    header = _PLY_HEADER.format(len(vertices), len(faces))
    return header.encode() + vertices.tobytes() + faces.tobytes()
