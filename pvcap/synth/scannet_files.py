"""One simulated scan as a raw ScanNet scan's files, with its facts beside them."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.geometry import transform_points
from pvcap.io.datasets import scannet
from pvcap.synth.sentences import true_phrases
from pvcap.synth.simulation import Recipe, Simulation, scan_name, simulate

FACTS = ".facts.json"
SUFFIXES = scannet.MESH, scannet.SEGMENTS, scannet.AGGREGATION, scannet.INFO, FACTS

_VERTEX = np.dtype([("xyz", "<f4", 3), ("rgba", "u1", 4)])
_FACE = np.dtype([("corners", "u1"), ("vertices", "<i4", 3)])
_HEADER = """ply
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


def write_scan(scans: Path, recipe: Recipe, index: int) -> list[dict[str, Any]]:
    """Simulate a scan into a new folder in `scans`, and return its ScanRefer records."""
    name, simulation = scan_name(index), simulate(recipe, index)
    alignment = _random_alignment(np.random.default_rng((recipe.seed, index)))
    numbers = " ".join(f"{number:.6f}" for number in alignment.ravel())
    info = f"axisAlignment = {numbers}\nsceneType = {simulation.kind.capitalize()}\n"

    # Each annotated thing is one segment. The last is all that is not annotated.
    rows, labels = simulation.mesh.item, simulation.labels
    segments = {"sceneId": name, "segIndices": np.where(rows < 0, len(labels), rows)}
    groups = [
        {"id": row, "objectId": row, "segments": [row], "label": label}
        for row, label in enumerate(labels)
    ]
    aggregation = {"sceneId": name, "segGroups": groups, "segmentsFile": name + scannet.SEGMENTS}
    facts = simulation.facts
    phrases = {str(row): true_phrases(facts, row) for row in range(len(facts.names))}
    contents = {
        scannet.MESH: _ply(simulation, np.linalg.inv(alignment)),
        scannet.INFO: info.encode(),
        scannet.SEGMENTS: orjson.dumps(segments, option=orjson.OPT_SERIALIZE_NUMPY),
        scannet.AGGREGATION: orjson.dumps(aggregation),
        FACTS: orjson.dumps(phrases),
    }
    (scans / name).mkdir(parents=True)
    for suffix, content in contents.items():
        (scans / name / (name + suffix)).write_bytes(content)
    return [
        {
            "scene_id": name,
            "object_id": str(caption.object_id),
            "object_name": labels[caption.object_id].replace(" ", "_"),
            "ann_id": caption.annotation_id,
            "description": caption.text,
            "token": caption.tokens,
        }
        for caption in simulation.captions
    ]


def _random_alignment(random: np.random.Generator) -> np.ndarray:
    """(4, 4). Aligned, the room is centred on the origin. The file has it turned and moved."""
    yaw, alignment = random.uniform(0, 2 * np.pi), np.eye(4)
    alignment[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
    alignment[:3, 3] = random.uniform([-5, -5, -0.15], [5, 5, 0])
    return alignment.round(6)


def _ply(simulation: Simulation, matrix: np.ndarray) -> bytes:
    mesh = simulation.mesh
    vertices, faces = np.empty(len(mesh.xyz), _VERTEX), np.empty(len(mesh.faces), _FACE)
    vertices["xyz"] = transform_points(mesh.xyz, matrix)
    vertices["rgba"] = 255
    vertices["rgba"][:, :3] = mesh.rgb
    faces["corners"] = 3
    faces["vertices"] = mesh.faces
    header = _HEADER.format(len(vertices), len(faces))
    return header.encode() + vertices.tobytes() + faces.tobytes()
