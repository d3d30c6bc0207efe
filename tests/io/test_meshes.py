"""OBJ and STL files, against trimesh and against the same mesh as PLY."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.scan_files import sheet, write_textured_obj
from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.scans.formats import read_scan_file

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
FACET = (
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 %s\nendloop\nendfacet\n"
)


def triangles(xyz, faces):
    """In an order that depends on neither the vertices' nor the faces'."""
    return sorted(sorted(corners) for corners in np.round(xyz[faces], 6).tolist())


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(1, 6), min_size=3, max_size=6, unique=True), min_size=1),
    st.sampled_from(["{}", "{}/1", "{}//1", "{}/1/1"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_an_obj_has_the_triangles_that_trimesh_finds(tmp_path_factory, polygons, corner, newline):
    lines = [f"v {k} {k * k} {k**3 / 7}" for k in range(6)] + ["vt 0 0", "vn 0 0 1"]
    lines += ["f " + " ".join(map(corner.format, polygon)) for polygon in polygons]
    path = tmp_path_factory.getbasetemp() / "polygons.obj"
    path.write_bytes(newline.join(lines).encode())
    surface = read_scan_file(path, None)
    expected = trimesh.load_mesh(path)
    assert triangles(surface.xyz, surface.faces) == triangles(expected.vertices, expected.faces)
    assert len(surface.xyz) == len(expected.vertices)


def test_a_textured_obj_has_trimeshs_vertices(tmp_path):
    write_textured_obj(tmp_path / "a.obj", *sheet(3000))
    surface = read_scan_file(tmp_path / "a.obj", None)
    expected = trimesh.load_mesh(tmp_path / "a.obj")
    assert (surface.xyz == expected.vertices).all()
    assert (surface.faces == expected.faces).all()
    assert (surface.uv == expected.visual.uv).all()


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "f 1 2 3 4",
        SQUARE + "f 1 2 3 # half of it\nf 1 2\nl 1 2\nf 1 3 4\n",
        SQUARE + "vt 0\nf 1/1 2/1 3/1\nf 1 3 4\n",
        SQUARE.replace("v ", "  v\t") + "\tf 1 2 \\\n 3 4 \r",
        SQUARE.replace("1 1 0", "1 1 0 1.0") + "v 9 9 9\nf 1 2 3 4\n",
        "v 0 0 0\nv 1 0 0\nv 1 1 0\nf -3 -2 -1\nv 0 0 0\nv 1 1 0\nv 0 1 0\nf -3 -2 -1\n",
    ],
)
def test_an_obj_in_each_spelling_is_the_same_square(tmp_path, text):
    (tmp_path / "a.obj").write_bytes(text.encode())
    surface = read_scan_file(tmp_path / "a.obj", None)
    assert surface.xyz.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert surface.faces.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_an_objs_materials_colour_its_faces_and_its_normals_keep_edges_sharp(tmp_path):
    (tmp_path / "my room.mtl").write_text("newmtl dark red\nKd 0.2 0 0\nnewmtl grey\nKd 0.6\n")
    faces = "usemtl grey\nf 1//1 2//1 3//1\nusemtl dark red\nf 2 3 4\nusemtl grey\nf 1//2 3//2 4//2"
    (tmp_path / "a.obj").write_text(f"mtllib my room.mtl\n{SQUARE}vn 0 0 1\nvn 0 1 0\n{faces}")
    assert (
        read_scan_file(tmp_path / "a.obj", None).rgb.tolist() == [[51, 0, 0]] * 3 + [[153] * 3] * 6
    )


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "titled solid", "padded"])
def test_an_stl_gives_the_scene_of_its_ply(tmp_path, kind):
    mesh = trimesh.Trimesh(*sheet(10_000)).apply_scale(0.5)
    mesh.export(tmp_path / "a.ply")
    data = (
        mesh.export(file_type="stl_ascii").encode()
        if kind == "stl_ascii"
        else mesh.export(file_type="stl")
    )
    data = {"titled solid": b"solid".ljust(80) + data[80:], "padded": data + b"\0\0"}.get(
        kind, data
    )
    (tmp_path / "a.stl").write_bytes(data)
    scenes = [
        read_scan(tmp_path / name, up="z", units="m", align=False) for name in ("a.ply", "a.stl")
    ]
    expected, actual = (np.hstack([s.xyz, s.normal])[np.lexsort(s.xyz.T[:2])] for s in scenes)
    assert np.allclose(actual, expected, atol=1e-4)
    assert scenes[1].rgb is None


def test_a_text_stl_may_have_several_solids_in_capitals(tmp_path):
    text = "".join(f"solid Küche\n{FACET % z}endsolid Küche\n" for z in ("-0", "1e0"))
    (tmp_path / "a.stl").write_bytes(text.upper().replace("\n", "\r\n").encode("latin-1"))
    surface = read_scan_file(tmp_path / "a.stl", None)
    assert surface.xyz.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.obj", SQUARE + "v 1 2\n", "line 5 should have 3 numbers"),
        ("a.obj", "#\nv 1 2 n/a\n" + SQUARE, "line 2 should have 3 numbers"),
        ("a.obj", SQUARE + "f 1 2 3\nf 1 2 3f\nf 1 2 4\n", "line 6 should have a face's"),
        ("a.obj", SQUARE + "f 1 2 4294967299\n", "line 5 should have a face's"),
        ("a.obj", SQUARE + "f 1 2 5\n", "names a vertex that it does not have"),
        ("a.obj", SQUARE + "f 0 1 2\n", "names a vertex that it does not have"),
        ("a.stl", "<html>Not found</html>", "should start with 'solid'"),
        ("a.stl", "solid a\nendsolid a\n", "no triangles"),
        ("a.stl", "solid a\n" + FACET % 0, "cut short"),
        ("a.stl", "solid a\n" + FACET % "n/a" + "endsolid", "three vertices of three numbers"),
        ("a.stl", "\0" * 80 + "\x7f" * 54, "fewer triangles than its header declares"),
    ],
)
def test_a_bad_mesh_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(PvcapError, match=f"{name}.*{cause}"):
        read_scan(tmp_path / name)
