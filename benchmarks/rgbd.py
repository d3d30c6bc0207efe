"""How well and how fast posed RGB-D frames are fused, and how often their cameras find up.

python -m benchmarks.rgbd accuracy | upright | speed [FRAMES]
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
import typer
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points, voxel_downsample
from pvcap.geometry.orientation import find_up_from_cameras
from pvcap.geometry.rendering import WorldMesh
from pvcap.io.rgbd import Frame, PosedFrames, fuse_frames, open_frames, write_frames
from pvcap.io.rgbd.agreement import conflict_fraction
from pvcap.io.rgbd.coverage import sample_surface
from pvcap.io.scans.surface import ScanSurface
from pvcap.synth.frames import RGBDCamera, render_frames, true_surfaces
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG

VOXEL_METRES = 0.02
MAX_DEPTH_METRES = 5.0
TRUNCATION_METRES = 0.06

app = typer.Typer()


def simulate(
    seed: int, index: int, count: int, camera: RGBDCamera
) -> tuple[PosedFrames, WorldMesh]:
    """The frames of one simulated scan, and its true surfaces."""
    rng = ScalarRNG.from_seeds(seed, index)
    rooms = generate_rooms(rng, AssetCatalogue(rng, {}), False)
    return render_frames(rooms, count, rng.spawn_numpy(), camera), true_surfaces(rooms)


def in_memory(frames: PosedFrames, colour: bool = True) -> PosedFrames:
    """The same frames, with their images read once and kept."""

    def kept(frame: Frame) -> Frame:
        load_depth = partial(np.asarray, frame.load_depth())
        load_colour = partial(np.asarray, frame.read_colour()) if colour else None
        return replace(frame, load_depth=load_depth, load_colour=load_colour)

    return replace(frames, frames=tuple(map(kept, frames)))


def share_near_mesh(xyz: np.ndarray, mesh: WorldMesh, metres: float, samples: int = 3000) -> float:
    """The fraction of a random sample of points that lie within so many metres of a triangle."""
    points = np.random.default_rng(0).choice(xyz, samples)
    triangles = mesh.vertices[mesh.faces].astype(float)
    triangles = triangles[trimesh.triangles.area(triangles) > 1e-10]
    low = triangles.min(axis=1).T - metres
    high = triangles.max(axis=1).T + metres
    is_candidate = np.ones((samples, len(triangles)), bool)
    for axis in range(3):
        is_candidate &= (points[:, axis, None] >= low[axis]) & (points[:, axis, None] <= high[axis])
    point_rows, triangle_rows = np.nonzero(is_candidate)
    closest = trimesh.triangles.closest_point(triangles[triangle_rows], points[point_rows])
    is_near = np.linalg.norm(closest - points[point_rows], axis=1) <= metres
    return len(np.unique(point_rows[is_near])) / samples


def share_covered(xyz: np.ndarray, exact_frames: PosedFrames, metres: float) -> float:
    """The fraction of the surface in frames without noise that has a point so near it."""
    seen = np.concatenate(
        [
            transform_points(sample_surface(f.depth_camera, f.read_depth()), f.camera_to_world)
            for f in exact_frames
        ]
    )
    seen = seen[voxel_downsample(seen, 0.05)[0]]  # so that near surfaces do not count for more
    return float((KDTree(xyz).query(seen)[0] <= metres).mean())


@app.command()
def accuracy(seed: int = 1, scans: int = 20, count: int = 60) -> None:
    """The fused points' distance from the true surfaces, at three levels of depth noise."""
    print("| Noise at 1 m | Within 1 cm | Within 2 cm | Worst scan | Covered |\n" + "|---" * 5)
    for noise in (0, 0.001, 0.002):
        rows = []
        for index in range(scans):
            frames, mesh = simulate(seed, index, count, RGBDCamera(depth_noise=noise))
            exact_frames, _ = simulate(seed, index, count, RGBDCamera(depth_noise=0))
            xyz = fuse_frames(in_memory(frames, colour=False)).xyz
            shares = [share_near_mesh(xyz, mesh, metres) for metres in (0.01, 0.02)]
            rows.append([*shares, share_covered(xyz, exact_frames, 0.03)])
        within_1, within_2, covered = np.transpose(rows)
        figures = within_1.mean(), within_2.mean(), within_2.min(), covered.mean()
        print(f"| {1000 * noise:g} mm | " + " | ".join(f"{x:.2%}" for x in figures) + " |")


def _judge_up(
    poses: np.ndarray, surface: ScanSurface, turn: np.ndarray, true_up: np.ndarray
) -> str:
    xyz, normal = (vectors @ turn[:3, :3].T for vectors in (surface.xyz, surface.normal))
    try:
        up = find_up_from_cameras(turn @ poses, xyz, normal)
    except PvcapError:
        return "asks"
    return "right" if up @ true_up > np.cos(np.radians(5)) else "wrong"


@app.command()
def upright(seed: int = 4, scans: int = 60, count: int = 30) -> None:
    """How often up is found within 5°, however the camera is held and the poses are turned."""
    np_rng = np.random.default_rng(seed)
    outcomes: dict[tuple[str, ...], list[str]] = {}
    conflicts = []
    for index in range(scans):
        frames, _ = simulate(seed, index, count, RGBDCamera(depth_width=128))
        world = np.eye(4)
        world[:3, :3] = Rotation.random(random_state=np_rng).as_matrix()
        frames = in_memory(frames, colour=False).transformed(world)
        conflicts.append(conflict_fraction(frames))
        headings = frames.poses[:, :3, 2] @ world[:3, 0]
        one_way = frames.take(np.argsort(headings)[: count // 5])
        for walk, taken in (("all round", frames), ("one way", one_way)):
            surface = fuse_frames(taken, voxel_size=0.04)
            for held, quarter_turns in (("upright", 0), ("on its side", 1), ("upside down", 2)):
                roll = np.eye(4)
                roll[:3, :3] = Rotation.from_euler("z", 90 * quarter_turns, True).as_matrix()
                poses = taken.poses @ roll
                for axes, turn in (("z up", world.T), ("any", np.eye(4))):
                    outcome = _judge_up(poses, surface, turn, true_up=(turn @ world)[:3, 2])
                    outcomes.setdefault((walk, held, axes), []).append(outcome)
    print("| Cameras look | Held | Poses | Right | Asks for `--up` | Wrong |\n" + "|---" * 6)
    for case, found in outcomes.items():
        counts = " | ".join(str(found.count(outcome)) for outcome in ("right", "asks", "wrong"))
        print(f"| {' | '.join(case)} | {counts} |")
    print(f"\nThe most that any scan's frames contradict each other: {max(conflicts):.1%}")


def _open3d_fusers(frames: PosedFrames) -> dict[str, Callable[[], int]]:
    """Open3D's two sparse TSDF volumes, from images to coloured points, which each counts."""
    import open3d

    if hasattr(open3d.utility, "set_max_threads"):  # before 0.20, set OMP_NUM_THREADS=1
        open3d.utility.set_max_threads(1)
    camera = frames[0].depth_camera
    extrinsics = np.linalg.inv(frames.poses)

    def scalable_volume() -> int:
        integration = open3d.pipelines.integration
        volume = integration.ScalableTSDFVolume(
            VOXEL_METRES, TRUNCATION_METRES, integration.TSDFVolumeColorType.RGB8
        )
        intrinsic = open3d.camera.PinholeCameraIntrinsic(camera.width, camera.height, camera.matrix)
        for frame, extrinsic in zip(frames, extrinsics, strict=True):
            image = open3d.geometry.RGBDImage.create_from_color_and_depth(
                open3d.geometry.Image(frame.read_colour()),
                open3d.geometry.Image(frame.load_depth()),
                depth_trunc=MAX_DEPTH_METRES,
                convert_rgb_to_intensity=False,
            )
            volume.integrate(image, intrinsic, extrinsic)
        return len(volume.extract_point_cloud().points)

    def block_grid() -> int:
        tensor = open3d.core.Tensor
        grid = open3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight", "color"),
            (open3d.core.float32,) * 3,
            (1, 1, 3),
            VOXEL_METRES,
            block_resolution=8,
            block_count=10_000,
        )
        limits = 1000.0, MAX_DEPTH_METRES, TRUNCATION_METRES / VOXEL_METRES
        for frame, extrinsic in zip(frames, extrinsics, strict=True):
            depth = open3d.t.geometry.Image(tensor(frame.load_depth()))
            colour = open3d.t.geometry.Image(tensor(frame.read_colour()))
            view = tensor(camera.matrix), tensor(extrinsic)
            blocks = grid.compute_unique_block_coordinates(depth, *view, *limits)
            grid.integrate(blocks, depth, colour, *view, *limits)
        return len(grid.extract_point_cloud(0.5).point.positions)

    return {"ScalableTSDFVolume": scalable_volume, "VoxelBlockGrid": block_grid}


def _cpu_seconds(function: Callable[[], object]) -> float:
    began = time.process_time()
    function()
    return time.process_time() - began


@app.command()
def speed(folder: Path | None = typer.Argument(None), repeats: int = 3) -> None:  # noqa: B008
    """Fuse 100 frames at 2 cm beside Open3D, in CPU time on one thread. Both decode with Pillow."""
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            write_frames(scratch, simulate(1, 0, 100, RGBDCamera(640, 640, 58, 58))[0])
        frames = open_frames(folder or scratch)
        frames = frames.take(np.linspace(0, len(frames) - 1, 100).astype(int))
        print(f"First call: {_cpu_seconds(partial(fuse_frames, frames.take([0]))):.2f} s\n")
        print("| Images | Fused by | Points | CPU seconds | Over pvcap's |\n" + "|---" * 5)
        for images, taken in (("in memory", in_memory(frames)), ("from files", frames)):
            fusers = {"pvcap": lambda taken=taken: len(fuse_frames(taken).xyz)}
            fusers |= _open3d_fusers(taken)
            points = [fuser() for fuser in fusers.values()]
            turns = [[_cpu_seconds(fuser) for fuser in fusers.values()] for _ in range(repeats)]
            medians = [statistics.median(times) for times in zip(*turns, strict=True)]
            for name, count, seconds in zip(fusers, points, medians, strict=True):
                ratio = f"{seconds / medians[0]:.1f}×" if count else "it failed"
                print(f"| {images} | {name} | {count:,} | {seconds:.2f} | {ratio} |")


if __name__ == "__main__":
    app()
