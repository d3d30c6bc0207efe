"""Scans of any size, and files of them as other programs write those."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from pvcap.scene import Scene

MESHES = ["a.ply", "ascii.ply", "a.obj", "a.glb", "a.off"]
CLOUDS = ["double.ply", "a.xyz", "a.las", "a.laz", "a.npy", "a.pcd"]


def resampled(scene: Scene, points: int) -> Scene:
    """With so many points. Those that repeat are moved along their surface, by about 1 cm."""
    random = np.random.default_rng(0)
    rows = np.sort(np.resize(random.permutation(len(scene.xyz)), points))
    scene, repeats = scene.with_points(rows), np.diff(rows, prepend=-1) == 0
    jitter = np.cross(scene.normal, random.normal(0, 0.01, (points, 3))) * repeats[:, None]
    return replace(scene, xyz=scene.xyz + jitter.astype(np.float32))


def sheet(points: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of a wavy mesh, 5 m across."""
    side = int(points**0.5)
    x, y = np.mgrid[0 : 5 : side * 1j, 0 : 5 : side * 1j].reshape(2, -1)
    corner = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    faces = corner + np.array([[0, side, 1], [1, side, side + 1]])
    return np.column_stack([x, y, np.sin(x) * np.sin(y)]), faces.reshape(-1, 3)


def write(path: Path, xyz: np.ndarray, rgb: np.ndarray, faces: np.ndarray | None) -> None:
    table = np.column_stack([xyz, rgb])
    if path.suffix in (".las", ".laz"):
        import laspy

        las = laspy.create(point_format=2)
        las.header.offsets, las.header.scales = xyz.min(axis=0), [np.ptp(xyz) * 1e-9 + 1e-3] * 3
        las.x, las.y, las.z = xyz.T
        las.red, las.green, las.blue = rgb.T.astype(np.uint16) * 257
        las.write(path)
    elif path.suffix == ".pcd":
        from pypcd4 import Encoding, PointCloud

        cloud = PointCloud.from_xyzrgb_points(np.column_stack([xyz, PointCloud.encode_rgb(rgb)]))
        cloud.save(path, Encoding.BINARY_COMPRESSED)
    elif path.suffix == ".npy":
        np.save(path, np.concatenate([table / [1, 1, 1, 255, 255, 255], np.full((9, 6), np.nan)]))
    elif path.suffix == ".xyz":
        np.savetxt(path, table, "%.4f")
    elif path.suffix == ".off":
        with path.open("w") as file:
            print("COFF", len(xyz), len(faces), 0, file=file)
            np.savetxt(file, table, "%.4f")
            np.savetxt(file, faces, "3 %d %d %d")
    elif path.stem == "double":
        names = [f"double {axis}" for axis in "xyz"] + [
            f"uchar {c}" for c in ("red", "green", "blue")
        ]
        head = f"ply\nformat binary_big_endian 1.0\nelement vertex {len(xyz)}\n"
        head += "".join(f"property {name}\n" for name in names) + "end_header\n"
        body = np.rec.fromarrays(table.T, formats=[">f8"] * 3 + ["u1"] * 3)
        path.write_bytes(head.encode() + body.tobytes())
    elif faces is None:
        trimesh.PointCloud(xyz, rgb).export(path)
    else:
        options = {"encoding": "ascii"} if path.stem == "ascii" else {}
        trimesh.Trimesh(xyz, faces, vertex_colors=rgb, process=False).export(path, **options)
