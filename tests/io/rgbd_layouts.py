"""Writers of posed RGB-D frames, each following its makers' own description of the layout."""

import io
import json
import struct
import zlib

import numpy as np
from PIL import Image

LOST = np.full((4, 4), -np.inf)


def millimetres(frame):
    return np.rint(1000 * frame.read_depth()).astype(np.uint16)


def padded(camera):
    matrix = np.eye(4)
    matrix[:3, :3] = camera.matrix
    return matrix


def write_sens(path, frames, *, compressed=True, depth_shift=1000, lost=()):
    first = frames[0]
    matrices = [padded(first.colour_camera), np.eye(4), padded(first.depth_camera)]
    parts = [struct.pack("<IQ", 4, 6), b"sensor"]
    parts.append(np.array([*matrices, first.depth_to_colour], "<f4").tobytes())
    parts.append(struct.pack("<ii", *((2, 1) if compressed else (0, 0))))
    for camera in (first.colour_camera, first.depth_camera):
        parts.append(struct.pack("<II", camera.width, camera.height))
    parts.append(struct.pack("<fQ", depth_shift, len(frames)))
    for number, frame in enumerate(frames):
        colour = frame.read_colour().tobytes()
        depth = np.rint(depth_shift * frame.read_depth()).astype("<u2").tobytes()
        if compressed:
            jpeg = io.BytesIO()
            Image.fromarray(frame.read_colour()).save(jpeg, "JPEG", quality=90)
            colour = jpeg.getvalue()
            depth = zlib.compress(depth, 1)
        parts.append((LOST if number in lost else frame.camera_to_world).astype("<f4").tobytes())
        parts += [struct.pack("<4Q", 0, 0, len(colour), len(depth)), colour, depth]
    parts.append(struct.pack("<Q", 0))  # the number of inertial measurements
    path.write_bytes(b"".join(parts))
    return path


def write_sequence(folder, frames, *, depth_suffix="png", no_depth=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        stem = folder / f"frame-{number:06d}"
        depth = millimetres(frame)
        depth[depth == 0] = no_depth
        if depth_suffix == "pgm":
            header = f"P5\n# depth shift is 1000\n{depth.shape[1]} {depth.shape[0]}\n65535\n"
            stem.with_suffix(".depth.pgm").write_bytes(header.encode() + depth.byteswap().tobytes())
        else:
            Image.fromarray(depth).save(f"{stem}.depth.png")
        Image.fromarray(frame.read_colour()).save(f"{stem}.color.png", compress_level=1)
        np.savetxt(f"{stem}.pose.txt", frame.camera_to_world, delimiter="\t", newline="\t\r\n")
    return folder


def write_3dmatch(folder, frames):
    write_sequence(folder / "seq-01", frames.take(range(3)), no_depth=65535)
    write_sequence(folder / "seq-02", frames.take(range(3, len(frames))))
    np.savetxt(folder / "camera-intrinsics.txt", frames[0].depth_camera.matrix)
    return folder


def write_cpp_export(folder, frames):
    write_sequence(folder, frames, depth_suffix="pgm")
    matrices = {
        "ColorIntrinsic": padded(frames[0].colour_camera),
        "ColorExtrinsic": np.eye(4),
        "DepthIntrinsic": padded(frames[0].depth_camera),
        "DepthExtrinsic": frames[0].depth_to_colour,
    }
    lines = ["m_versionNumber = 4", "m_depthShift = 1000"]
    lines += [f"m_calibration{key} = {' '.join(map(str, m.flat))} " for key, m in matrices.items()]
    (folder / "_info.txt").write_text("\n".join(lines))
    return folder


def write_nerfstudio(folder, frames, *, per_frame=False):
    for name in ("images", "depth"):
        (folder / name).mkdir(parents=True)
    entries = []
    for number, frame in enumerate(frames):
        fx, fy, cx, cy, width, height = frame.colour_camera
        camera = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5, "w": width, "h": height}
        right, down, forward, eye = frame.camera_to_world.T
        entry = {
            "file_path": f"./images/{number}.jpg",
            "depth_file_path": f"depth/{number}.png",
            "transform_matrix": np.column_stack([right, -down, -forward, eye]).tolist(),
        }
        Image.fromarray(frame.read_colour()).save(folder / entry["file_path"], quality=90)
        Image.fromarray(millimetres(frame)).save(folder / entry["depth_file_path"])
        entries.append(entry | camera if per_frame else entry)
    document = {"camera_model": "OPENCV", "frames": entries} | ({} if per_frame else camera)
    (folder / "transforms.json").write_text(json.dumps(document, indent=1))
    return folder


def edit_transforms(folder, change):
    path = folder / "transforms.json"
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path
