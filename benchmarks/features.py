"""Which image model gives the best multiview features, and whether any reach hidden points.

python -m benchmarks.features models ROOMS [MODEL...]   ROOMS is from `pvcap synth --frames`
python -m benchmarks.features views CAPTURE [MODEL...]  CAPTURE is a folder of real frames
python -m benchmarks.features leaks
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvcap.db import Store, build_database
from pvcap.geometry import mesh_normals
from pvcap.geometry.rendering import WorldMesh
from pvcap.io import read_scan
from pvcap.io.rgbd import choose_frames, open_frames
from pvcap.scene import Scene
from pvcap.synth.frames import render_frames, true_surfaces
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.furniture.model_files import unpack_models
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.scanner import scan_rooms
from pvcap.vision.choice import pin_settings
from pvcap.vision.features import patch_moments, with_features
from pvcap.vision.patches import patch_encoder
from pvcap.vision.pooling import pool_features
from pvcap.vision.projection import fit_projection
from pvcap.vision.recipe import DEFAULT_MODEL, FeatureRecipe, FeatureSettings

_MODELS = (DEFAULT_MODEL, "google/siglip2-base-patch16-224")
_FRAMES = 8  # of each scan, or of each half of a capture
_MATCH_METRES = 0.2
_HIDDEN_METRES = (0.02, 0.05, 0.1)


def seen_points(db: Store, split: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, colours and labels of the points of a split that have features."""
    scenes = [db[row] for row in db.split(split)]
    scenes = [scene.with_points(scene.extras["multiview"].any(axis=1)) for scene in scenes]
    columns = [(scene.extras["multiview"], scene.rgb / 255, scene.semantic) for scene in scenes]
    return tuple(np.concatenate(column) for column in zip(*columns, strict=True))


def linear_probe(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Predict the test points' labels by linear discriminant analysis, with equal priors."""
    classes, rows = np.unique(labels, return_inverse=True)
    train = train.astype(float)
    means = np.array([train[rows == row].mean(axis=0) for row in range(len(classes))])
    weights = np.linalg.solve(np.cov((train - means[rows]).T), means.T)
    return classes[(test @ weights - (means * weights.T).sum(axis=1) / 2).argmax(axis=1)]


def compare_models(rooms: Path, models: Sequence[str]) -> None:
    """Print how well each model's features tell the labels of the validation scans' points."""
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            settings = FeatureSettings(model=model, max_frames=_FRAMES)
            db = build_database(rooms, Path(folder, "db.zarr"), features=settings)
            *train, train_labels = seen_points(db, "train")
            *test, labels = seen_points(db, "val")
        classes = np.intersect1d(train_labels, labels)
        for name, train_inputs, test_inputs in zip((model, "colour"), train, test, strict=True):
            is_right = linear_probe(train_inputs, train_labels, test_inputs) == labels
            recall = np.mean([is_right[labels == label].mean() for label in classes])
            print(
                f"{name}: {is_right.mean():.1%} of {len(labels):,} points, "
                f"and {recall:.1%} on average over {len(classes)} labels"
            )


def compare_views(capture: Path, models: Sequence[str]) -> None:
    """Print how often a point's feature from some frames finds its place among other frames'."""
    scene = read_scan(capture)
    frames = open_frames(capture)
    middle = len(frames) // 2
    parts = (range(middle), range(middle, len(frames)))
    halves = [choose_frames(frames.take(rows), _FRAMES) for rows in parts]
    for model in models:
        settings = pin_settings(model)
        moments = patch_moments(halves[0].transformed(scene.transform), settings, _FRAMES)
        recipe = FeatureRecipe.of(settings, fit_projection(moments, settings.channels))
        first, second = (with_features(scene, half, recipe).extras["multiview"] for half in halves)
        rows = np.flatnonzero(first.any(axis=1) & second.any(axis=1))
        rows = np.random.default_rng(0).permutation(rows)[:4000]
        keys, queries = first[rows].astype(np.float32), second[rows].astype(np.float32)
        nearest = rows[(queries @ keys.T - (keys**2).sum(axis=1) / 2).argmax(axis=1)]
        errors = np.linalg.norm(scene.xyz[nearest] - scene.xyz[rows], axis=1)
        photo = frames[0].read_colour()
        start = time.process_time()
        for _ in range(4):
            patch_encoder(settings).encode(photo)
        seconds = (time.process_time() - start) / 4
        print(f"{model}: {(errors < _MATCH_METRES).mean():.1%} found, {seconds:.2f} CPU s a photo")


def hidden_depth(world: WorldMesh, eye: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Cast a ray to each point, and return how far behind the first true surface it lies."""
    a, b, c = world.vertices[world.faces].astype(float).transpose(1, 0, 2) - eye
    rays = xyz - eye
    # A ray passes through a triangle if it is on the same side of all three of its edges.
    sides = np.stack([rays @ np.cross(p, q).T for p, q in ((a, b), (b, c), (c, a))])
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = (a * np.cross(b, c)).sum(axis=1) / sides.sum(axis=0)
    is_hit = ((sides > 0).all(axis=0) | (sides < 0).all(axis=0)) & (fractions > 0)
    first = np.where(is_hit, fractions, 1).min(axis=1, initial=1)
    return (1 - first) * np.linalg.norm(rays, axis=1)


def sighting_depths(seed: int, num_frames: int, points_per_frame: int) -> np.ndarray:
    """Return the `hidden_depth` of points that got a frame's feature, in a simulated scan."""
    rng = ScalarRNG.from_seeds(seed, 0)
    rooms = generate_rooms(rng, AssetCatalogue(rng, unpack_models(None)), False)
    mesh = scan_rooms(rooms, 0.025, rng, drift=False)
    scene = Scene.unlabelled("room", mesh.xyz, None, mesh_normals(mesh.xyz, mesh.faces))
    np_rng = np.random.default_rng(seed)
    frames = render_frames(rooms, num_frames, np_rng)
    marks = dict(zip(frames, np.eye(num_frames, dtype=np.float32), strict=True))
    pooled = pool_features(scene, frames, lambda frame: marks[frame][None, None], num_frames)
    world = true_surfaces(rooms)
    depths = []
    for frame, channel in zip(frames, pooled.features.T, strict=True):
        rows = np_rng.permutation(np.flatnonzero(channel))[:points_per_frame]
        depths.append(hidden_depth(world, frame.camera_to_world[:3, 3], scene.xyz[rows]))
    return np.concatenate(depths)


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["models", "views", "leaks"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("models", nargs="*", default=_MODELS)
    arguments = parser.parse_args()
    if arguments.what == "leaks":
        depths = np.concatenate([sighting_depths(seed, 12, 200) for seed in range(100, 108)])
        for metres in _HIDDEN_METRES:
            print(f"Over {metres} m behind a surface: {(depths > metres).sum()} of {len(depths):,}")
    else:
        compare = compare_models if arguments.what == "models" else compare_views
        compare(arguments.folder, arguments.models)


if __name__ == "__main__":
    main()
