"""Which image model gives the best multiview features, and whether any reach hidden points.

python -m benchmarks.features models ROOMS [MODEL...]   ROOMS is from `pvcap synth --frames`
python -m benchmarks.features views CAPTURE [MODEL...]  CAPTURE is a folder of real frames
python -m benchmarks.features leaks
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.db import Store, build_database
from pvcap.geometry import mesh_normals, transform_points, voxel_downsample
from pvcap.geometry.rendering import WorldMesh, render_depth
from pvcap.io import read_scan
from pvcap.io.rgbd import PosedFrames, choose_frames, open_frames
from pvcap.scene import Scene
from pvcap.synth.frames import render_frames, true_surfaces
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.furniture.model_files import unpack_models
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.scanner import scan_rooms
from pvcap.synth.scanner.reconstruction import face_normals
from pvcap.vision.choice import pin_settings
from pvcap.vision.features import patch_moments, with_features
from pvcap.vision.patches import patch_encoder
from pvcap.vision.pooling import pool_features
from pvcap.vision.projection import fit_projection
from pvcap.vision.recipe import DEFAULT_MODEL, FeatureRecipe, FeatureSettings

_MODELS = (DEFAULT_MODEL, "google/siglip2-base-patch16-224")
_FRAMES = 8  # of each scan, or of each half of a capture
_MATCH_METRES = 0.2
_HIDDEN_METRES = (0.002, 0.02, 0.05, 0.1)  # the first allows only for rounding
_SPACING_METRES = 0.025
_EXACT_SCAN_FRAMES = 48
_LEAK_SEEDS = range(200, 208)  # the tolerances of pooling were chosen on 100 to 107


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


class Sightings(NamedTuple):
    """S pairs of a point and a frame that gave it a feature."""

    hidden_depth: np.ndarray
    """(S,) the metres along the ray by which the point is behind the first true surface."""
    faces_away: np.ndarray
    """(S,) whether its normal points away from the camera, as on the far side of a panel."""
    is_behind_other_item: np.ndarray
    """(S,) whether that surface is of another item than the point's, such as a door or a wall."""


def cast_rays(world: WorldMesh, eye: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cast a ray from the `eye` to each of the (N, 3) points `xyz`, through the `world`.

    Returns:
        The (N,) metres by which each point lies behind the first face in the way, or 0 if there is
        none, and the (N,) rows of those faces.
    """
    a, b, c = world.vertices[world.faces].astype(float).transpose(1, 0, 2) - eye
    rays = xyz - eye
    # A ray passes through a triangle if it is on the same side of all three of its edges.
    sides = np.stack([rays @ np.cross(p, q).T for p, q in ((a, b), (b, c), (c, a))])
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = (a * np.cross(b, c)).sum(axis=1) / sides.sum(axis=0)
    is_hit = ((sides > 0).all(axis=0) | (sides < 0).all(axis=0)) & (fractions > 0)
    fractions = np.where(is_hit, fractions, 1)
    hidden_depth = (1 - fractions.min(axis=1, initial=1)) * np.linalg.norm(rays, axis=1)
    return hidden_depth, fractions.argmin(axis=1)


def item_of_faces(world: WorldMesh, faces: np.ndarray) -> np.ndarray:
    """Return the item that each of the `world`'s `faces` belongs to."""
    return np.searchsorted(world.offsets[:, 1], faces, side="right") - 1


def exact_scan(world: WorldMesh, frames: PosedFrames) -> Scene:
    """Scan a `world` without any error, from the cameras of the `frames`."""
    normal_of_face = face_normals(world)
    parts = []
    for frame in frames:
        camera = frame.depth_camera
        eye = frame.camera_to_world[:3, 3].astype(np.float32)
        rotation = np.ascontiguousarray(frame.camera_to_world[:3, :3].T, np.float32)
        shape = (camera.height, camera.width)
        inverse_depth, face_ids = render_depth(world, eye, rotation, camera.fx, shape)
        is_hit = face_ids >= 0
        in_camera = camera.unproject(np.argwhere(is_hit)[:, ::-1], 1 / inverse_depth[is_hit])
        xyz = transform_points(in_camera, frame.camera_to_world).astype(np.float32)
        faces = face_ids[is_hit]
        normal = normal_of_face[faces]
        normal *= np.sign(((eye - xyz) * normal).sum(axis=1, keepdims=True))
        parts.append((xyz, normal, faces))
    xyz, normal, faces = map(np.concatenate, zip(*parts, strict=True))
    kept, _ = voxel_downsample(xyz, _SPACING_METRES)
    scene = Scene.unlabelled("exact", xyz[kept], None, normal[kept])
    return replace(scene, instance=item_of_faces(world, faces[kept]))


def trace_sightings(
    world: WorldMesh, scene: Scene, frames: PosedFrames, points_per_frame: int
) -> Sightings:
    """Pool features, and cast rays to a sample of the points that got each frame's.

    Args:
        world: The true surfaces.
        scene: A scan of them, with normals. Its `instance` is each point's item.
        frames: The frames to pool.
        points_per_frame: The size of each frame's sample.
    """
    one_hot = dict(zip(frames, np.eye(len(frames), dtype=np.float32), strict=True))
    pooled = pool_features(scene, frames, lambda frame: one_hot[frame][None, None], len(frames))
    np_rng = np.random.default_rng(0)
    parts = []
    for frame, channel in zip(frames, pooled.features.T, strict=True):
        rows = np_rng.permutation(np.flatnonzero(channel))[:points_per_frame]
        eye = frame.camera_to_world[:3, 3]
        hidden_depth, faces = cast_rays(world, eye, scene.xyz[rows])
        faces_away = ((eye - scene.xyz[rows]) * scene.normal[rows]).sum(axis=1) < 0
        is_other_item = item_of_faces(world, faces) != scene.instance[rows]
        parts.append(Sightings(hidden_depth, faces_away, is_other_item & (hidden_depth > 0)))
    return _joined(parts)


def simulate_sightings(
    seed: int, num_frames: int, points_per_frame: int
) -> tuple[Sightings, Sightings]:
    """Trace the sightings in a simulated room.

    Args:
        seed: It decides the room.
        num_frames: The frames to pool.
        points_per_frame: The size of each frame's sample.

    Returns:
        Those of the simulated scanner's points, whose error can put them under a surface that is
        in plain view. Then those of exact points, which are hidden if they are behind anything.
    """
    rng = ScalarRNG.from_seeds(seed, 0)
    rooms = generate_rooms(rng, AssetCatalogue(rng, unpack_models(None)), False)
    world = true_surfaces(rooms)
    mesh = scan_rooms(rooms, _SPACING_METRES, rng, drift=False)
    scanned = Scene.unlabelled("scanned", mesh.xyz, None, mesh_normals(mesh.xyz, mesh.faces))
    scanned = replace(scanned, instance=mesh.instance)
    np_rng = np.random.default_rng(seed)
    frames = render_frames(rooms, num_frames, np_rng)
    exact = exact_scan(world, render_frames(rooms, _EXACT_SCAN_FRAMES, np_rng))
    return (
        trace_sightings(world, scanned, frames, points_per_frame),
        trace_sightings(world, exact, frames, points_per_frame),
    )


def count_leaks(seeds: Iterable[int]) -> None:
    """Print how many points that got a feature lie behind a surface, in the rooms of `seeds`."""
    rooms = [simulate_sightings(seed, num_frames=12, points_per_frame=200) for seed in seeds]
    scanned, exact = map(_joined, zip(*rooms, strict=True))
    titles = (
        "Scanned points, whose own error counts too",
        "Exact points, which are truly hidden if they are behind a surface",
    )
    for title, sightings in zip(titles, (scanned, exact), strict=True):
        print(f"{title}: {len(sightings.hidden_depth):,} sightings")
        for metres in _HIDDEN_METRES:
            is_behind = sightings.hidden_depth > metres
            is_far_side = is_behind & sightings.faces_away
            is_other_item = is_behind & ~is_far_side & sightings.is_behind_other_item
            is_own_item = is_behind & ~is_far_side & ~is_other_item
            print(
                f"  Over {metres} m behind a surface, along the ray: {is_behind.sum():,} "
                f"({is_far_side.sum():,} face away, {is_other_item.sum():,} are behind another "
                f"item, {is_own_item.sum():,} behind their own)"
            )
        print(f"  At most {sightings.hidden_depth.max():.3f} m")


def _joined(parts: Iterable[Sightings]) -> Sightings:
    return Sightings(*map(np.concatenate, zip(*parts, strict=True)))


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["models", "views", "leaks"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("models", nargs="*", default=_MODELS)
    arguments = parser.parse_args()
    if arguments.what == "leaks":
        count_leaks(_LEAK_SEEDS)
    else:
        compare = compare_models if arguments.what == "models" else compare_views
        compare(arguments.folder, arguments.models)


if __name__ == "__main__":
    main()
