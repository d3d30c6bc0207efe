"""Files as real programs write them, and as their formats' specifications allow."""

import base64
import json

import numpy as np
import pytest
from PIL import Image

from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.ply import ply_bytes

NO_TRANSFORM = {"up": "z", "units": "m", "align": False}
XYZ = np.float32([[0, 0, 0], [0.02, 0, 0], [0, 0.02, 0], [0.02, 0.02, 0]])
RGB = np.uint8([[139, 90, 43], [0, 128, 0], [7, 8, 9], [255, 255, 255]])
COLUMNS = dict(zip(["x", "y", "z", "red", "green", "blue"], [*XYZ.T, *RGB.T], strict=True))
ASCII_ROWS = "".join(
    f"{x} {y} {z} {r} {g} {b}\n" for (x, y, z), (r, g, b) in zip(XYZ, RGB, strict=True)
)
ASCII_HEADER = (
    ply_bytes(COLUMNS).partition(b"end_header")[0].replace(b"binary_little_endian", b"ascii")
)
QUAD = bytes([4]) + np.int32([0, 1, 3, 2]).tobytes()


def with_elements(lines, body=b""):
    return ply_bytes(COLUMNS).replace(b"end_header", lines + b"end_header") + body


@pytest.mark.parametrize(
    "content",
    [
        with_elements(b"element face 0\nelement camera 1\nproperty float focal\n", bytes(4)),  # PCL
        with_elements(b"element face 0\nproperty list uchar int vertex_indices\n"),  # MeshLab
        with_elements(b"element face 1\nproperty list uint8 uint32 corners\n", QUAD),
        with_elements(
            b"element face 1\nproperty uchar flags\nproperty list uchar int vertex_index\n"
            b"property list uchar float texcoord\nelement edge 0\nproperty int vertex1\n",
            b"\x07" + QUAD + b"\x02" + bytes(8),
        ),
        with_elements(b"comment Z\xfcrich\nobj_info end_header is below\n"),
        ply_bytes({f"diffuse_{n}" if len(n) > 1 else n: a for n, a in COLUMNS.items()}),
        ply_bytes(COLUMNS | {n: COLUMNS[n] / np.float32(254.9) for n in ("red", "green", "blue")}),
        ply_bytes(COLUMNS | {n: COLUMNS[n] * np.uint16(257) for n in ("red", "green", "blue")}),
        (
            ASCII_HEADER + b"element face 0\nelement camera 1\nproperty float a\nend_header\n"
        ).replace(b"\n", b"\r\n")
        + ASCII_ROWS.encode()
        + b"0\n",
        ASCII_HEADER
        + b"element face 2\nproperty list uchar int vertex_indices\nproperty float q\nend_header\n"
        + ASCII_ROWS.encode()
        + b"3 0 1 2 0.5\n\n4 0 1 3 2 0.5\n",
    ],
)
def test_a_ply_gives_the_same_points_to_caption_and_to_the_database(tmp_path, build, content):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "scene0000_00_vh_clean_2.ply").write_bytes(content)
    for scene in (
        read_scan(tmp_path / "scans" / "scene0000_00_vh_clean_2.ply", **NO_TRANSFORM),
        build(tmp_path / "scans")[0],
    ):
        assert scene.xyz.tolist() == XYZ.tolist() and scene.rgb.tolist() == RGB.tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ply_bytes(COLUMNS)[:-3], "fewer vertices"),
        (
            with_elements(b"element face 2\nproperty list uchar int vertex_indices\n", QUAD),
            "fewer faces",
        ),
        (with_elements(b"property quaternion turn\n"), "property quaternion turn"),
        (ply_bytes({"a": XYZ[:, 0]}), "no vertices with x, y and z"),
        (
            ASCII_HEADER + b"end_header\n" + ASCII_ROWS.replace("128", "n/a").encode(),
            "a vertex line",
        ),
    ],
)
def test_a_bad_ply_is_explained_in_our_own_words(tmp_path, content, cause):
    (tmp_path / "a.ply").write_bytes(content)
    with pytest.raises(PvcapError, match=rf"a\.ply.*{cause}"):
        read_scan(tmp_path / "a.ply")


@pytest.mark.parametrize(
    ("name", "start", "row", "columns"),
    [
        (
            "a.txt",
            "# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[]\n",
            "{k} {p} {c} 0.7{track}",
            None,
        ),
        ("points3D.txt", "", "{k} {p} {c} 0.7{track}", None),
        ("a.pts", "4\n", "{p} {k} {c}", None),
        ("a.xyz", "", "{c} {k} {k} {p}{track}", "r,g,b,_,_,x,y,z"),
    ],
)
def test_text_columns_follow_their_writer_or_the_option(tmp_path, name, start, row, columns):
    lines = [
        row.format(
            k=k + 1, p=" ".join(map(str, p)), c=" ".join(map(str, c)), track=" 5 6" * (k + 1)
        )
        for k, (p, c) in enumerate(zip(XYZ, RGB, strict=True))
    ]
    (tmp_path / name).write_text(start + "\n".join(lines))
    scene = read_scan(tmp_path / name, columns=columns, **NO_TRANSFORM)
    assert scene.xyz.tolist() == XYZ.tolist() and scene.rgb.tolist() == RGB.tolist()


def write_and_read_gltf(path, attributes, material=None, **overrides):
    """Write arrays as a glTF point cloud, and read it back. Integer arrays are normalised."""
    data = b""
    views = []
    accessors = []
    component_types = {"uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}
    for array in attributes.values():
        padded = np.pad(array, ((0, 0), (0, 4 - array.shape[1])))
        views.append(
            {
                "buffer": 0,
                "byteOffset": len(data),
                "byteLength": padded.nbytes,
                "byteStride": padded.strides[0],
            }
        )
        accessors.append(
            {"bufferView": len(accessors), "count": len(array), "type": f"VEC{array.shape[1]}"}
            | {
                "componentType": component_types[array.dtype.name],
                "normalized": array.dtype.kind != "f",
            }
        )
        data += padded.tobytes()
    primitive = {
        "attributes": dict(zip(attributes, range(9), strict=False)),
        "mode": 0,
        "material": 0,
    }
    content = {
        "asset": {"version": "2.0"},
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": material or {}}],
        "buffers": [{"uri": "data:;base64," + base64.b64encode(data).decode()}],
        "bufferViews": views,
        "accessors": accessors,
    }
    path.write_text(json.dumps(content | overrides))
    return read_scan(path, **NO_TRANSFORM)


def test_gltf_colours_are_linear(tmp_path):
    brown = [0.2582, 0.1022, 0.0242]
    path = tmp_path / "a.gltf"
    scene = write_and_read_gltf(path, {"POSITION": XYZ}, {"baseColorFactor": [*brown, 1]})
    assert scene.rgb[0].tolist() == [139, 90, 43]
    colours = np.tile(np.uint16(np.multiply(brown, 65535)), (4, 1))
    scene = write_and_read_gltf(path, {"POSITION": XYZ, "COLOR_0": colours})
    assert scene.rgb[0].tolist() == [139, 90, 43]
    assert write_and_read_gltf(path, {"POSITION": XYZ}).rgb is None


def test_gltf_quantisation_transforms_and_nodes(tmp_path):
    Image.fromarray(RGB.reshape(2, 2, 3)).save(tmp_path / "my texture.png")
    uv = np.uint8([[0, 0], [51, 0], [0, 51], [51, 51]])
    extensions = {"KHR_texture_transform": {"offset": [0.25, 0.25], "scale": [2.5, 2.5]}}
    half = 0.5**0.5
    scene = write_and_read_gltf(
        tmp_path / "a.gltf",
        {"POSITION": np.int16(XYZ / 0.02 * 32767), "TEXCOORD_0": uv},
        {"baseColorTexture": {"index": 0, "extensions": extensions}},
        nodes=[
            {"children": [1], "rotation": [0, 0, half, half]},
            {"mesh": 0, "scale": [2] * 3, "translation": [1, 0, 0]},
        ],
        textures=[{"source": 0}],
        images=[{"uri": "my%20texture.png"}],
        extensionsRequired=["KHR_mesh_quantization", "KHR_materials_unlit"],
    )
    assert scene.rgb.tolist() == RGB.tolist()
    np.testing.assert_allclose(scene.xyz[:, :2], [[0, 1], [0, 3], [-2, 1], [-2, 3]], atol=1e-5)


def test_a_required_extension_that_we_lack_is_named(tmp_path):
    with pytest.raises(PvcapError, match="KHR_texture_basisu"):
        write_and_read_gltf(
            tmp_path / "a.gltf", {"POSITION": XYZ}, extensionsRequired=["KHR_texture_basisu"]
        )
