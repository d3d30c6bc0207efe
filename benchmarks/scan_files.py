"""Scans of any size, and files of them as other programs write those.

python -m benchmarks.scan_files

times the reading of text and OBJ files beside Open3D, in CPU time, with one thread each.
"""

import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from pvcap.geometry import estimate_normals
from pvcap.io.colours import srgb_to_linear
from pvcap.io.scans.formats import read_scan_file
from pvcap.scene import Scene

MESHES = ["a.ply", "ascii.ply", "a.obj", "a.glb", "a.off", "a.usdz", "a.zip"]
CLOUDS = ["double.ply", "a.xyz", "a.las", "a.laz", "a.npy", "a.pcd", "a.e57"]


def resampled(scene: Scene, points: int) -> Scene:
    """With so many points. Those that repeat are moved along their surface, by about 1 cm."""
    random = np.random.default_rng(0)
    rows = np.sort(np.resize(random.permutation(len(scene.xyz)), points))
    is_repeat = np.diff(rows, prepend=-1) == 0
    normal = estimate_normals(scene.xyz) if scene.normal is None else scene.normal
    jitter = np.cross(normal[rows], random.normal(0, 0.01, (points, 3))) * is_repeat[:, None]
    scene = scene.with_points(rows)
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
    elif path.suffix == ".e57":
        import pye57

        origin = xyz.mean(axis=0, dtype=float)  # pye57 writes float32
        names = [f"cartesian{axis}" for axis in "XYZ"] + ["colorRed", "colorGreen", "colorBlue"]
        with pye57.E57(str(path), "w") as file:
            columns = dict(zip(names, [*(xyz - origin).T, *rgb.T], strict=True))
            file.write_scan_raw(columns, translation=origin)
    elif path.suffix == ".usdz":
        _write_usdz(path, xyz, rgb, faces)
    elif path.suffix == ".zip":
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path, "w") as archive:
            write(Path(folder, "a.obj"), xyz, rgb, faces)
            archive.write(Path(folder, "a.obj"), "export/a.obj")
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


def _write_usdz(path: Path, xyz: np.ndarray, rgb: np.ndarray, faces: np.ndarray) -> None:
    from pxr import Usd, UsdGeom, UsdUtils

    with tempfile.TemporaryDirectory() as folder:
        stage = Usd.Stage.CreateNew(f"{folder}/scan.usdc")
        mesh = UsdGeom.Mesh.Define(stage, "/scan")
        origin = xyz.mean(axis=0, dtype=float)  # points are float32
        mesh.AddTranslateOp().Set(tuple(origin))
        mesh.CreatePointsAttr((xyz - origin).astype(np.float32))
        mesh.CreateFaceVertexCountsAttr(np.full(len(faces), 3))
        mesh.CreateFaceVertexIndicesAttr(np.ravel(faces))
        mesh.CreateDisplayColorPrimvar("vertex").Set(srgb_to_linear(rgb / 255))
        stage.Save()
        UsdUtils.CreateNewUsdzPackage(f"{folder}/scan.usdc", str(path.absolute()))


def write_textured_obj(path: Path, xyz: np.ndarray, faces: np.ndarray) -> None:
    """As phones write it: with normals, and a texture in patches, whose seams split vertices."""
    patch_of_face = faces[:, :1] // 1000
    seam_keys, uv_faces = np.unique(patch_of_face * len(xyz) + faces, return_inverse=True)
    uv = xyz[seam_keys % len(xyz), :2] / xyz.max()
    corners = np.stack([faces, uv_faces.reshape(faces.shape), faces], axis=2) + 1
    Image.radial_gradient("L").convert("RGB").save(path.with_suffix(".jpg"))
    path.with_suffix(".mtl").write_text(f"newmtl scan\nmap_Kd {path.stem}.jpg\n")
    with path.open("w") as file:
        print(f"mtllib {path.stem}.mtl\nusemtl scan", file=file)
        np.savetxt(file, xyz, "v %.6f %.6f %.6f")
        np.savetxt(file, uv, "vt %.6f %.6f")
        np.savetxt(file, np.tile([0, 0, 1], (len(xyz), 1)), "vn %.4f %.4f %.4f")
        np.savetxt(file, corners.reshape(-1, 9), "f %d/%d/%d %d/%d/%d %d/%d/%d")


def _cases(folder: Path, points: int) -> Iterator[tuple[str, Path, Callable[[str], object]]]:
    """Each kind of file, with Open3D's reader of it."""
    import open3d

    open3d.utility.set_max_threads(1)
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    xyz, faces = sheet(points)
    rgb = np.random.default_rng(0).integers(0, 256, xyz.shape, np.uint8)
    np.savetxt(folder / "a.xyzrgb", np.column_stack([xyz, rgb / 255]), "%.6f")
    yield "XYZRGB", folder / "a.xyzrgb", open3d.io.read_point_cloud
    table = np.column_stack([xyz, -rgb[:, 0].astype(int), rgb])
    np.savetxt(
        folder / "a.pts", table, "%.4f %.4f %.4f %d %d %d %d", header=str(len(xyz)), comments=""
    )
    yield "PTS", folder / "a.pts", open3d.io.read_point_cloud
    write(folder / "a.obj", xyz, rgb, faces)
    yield "OBJ, vertex colours", folder / "a.obj", open3d.io.read_triangle_mesh
    write_textured_obj(folder / "textured.obj", xyz, faces)
    yield "OBJ, textured", folder / "textured.obj", open3d.io.read_triangle_mesh


def _cpu_seconds(function: Callable[[], object]) -> float:
    began = time.process_time()
    function()
    return time.process_time() - began


def main(sizes: tuple[int, ...] = (150_000, 1_500_000), repeats: int = 3) -> None:
    print("| File | Points | pvcap, µs a point | Open3D | Lead |\n|---|---|---|---|---|")
    for points in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for title, path, read_with_open3d in _cases(Path(folder), points):
                readers = partial(read_scan_file, path, None), partial(read_with_open3d, str(path))
                turns = [[_cpu_seconds(reader) for reader in readers] for _ in range(repeats)]
                ours, peer = (
                    1e6 * statistics.median(times) / points for times in zip(*turns, strict=True)
                )
                print(f"| {title} | {points:,} | {ours:.2f} | {peer:.2f} | {peer / ours:.1f}× |")


if __name__ == "__main__":
    main()
