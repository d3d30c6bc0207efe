"""USD files, as text that Pixar's library packs."""

import sys

import numpy as np
import pytest
from PIL import Image
from pxr import UsdUtils

from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.scans.formats import read_hinted_scan, read_scan_file
from pvcap.io.scans.hints import ScanHints

AS_IT_IS = {"up": "z", "units": "m", "align": False}
RED, GREEN, BLUE = [255, 0, 0], [0, 255, 0], [0, 0, 255]
# A square from x = 0 to 1, and a pentagon from there to x = 2.5. Their area is 2.25.
POLYGONS = """
    point3f[] points = [(0,0,0), (1,0,0), (1,1,0), (0,1,0), (2,0,0), (2.5,0.5,0), (2,1,0)]
    int[] faceVertexCounts = [4, 5]
    int[] faceVertexIndices = [0,1,2,3, 1,4,5,6,2]
"""


def material(name, inputs, shaders=""):
    return f"""def Material "{name}" {{
        token outputs:surface.connect = </{name}/surface.outputs:surface>
        def Shader "surface" {{
            uniform token info:id = "UsdPreviewSurface"
            {inputs}
            token outputs:surface
        }}
        {shaders}
    }}"""


def moved(x, y, z):
    return f"""double3 xformOp:translate = ({x}, {y}, {z})
        uniform token[] xformOpOrder = ["xformOp:translate"]"""


@pytest.fixture
def save(tmp_path):
    def write(*prims, metadata="", suffix=".usdz"):
        source = tmp_path / "source.usda"
        source.write_text("\n".join([f"#usda 1.0\n(\n{metadata}\n)", *prims]))
        if suffix == ".usda":
            return source
        assert UsdUtils.CreateNewUsdzPackage(str(source), str(tmp_path / "a.usdz"))
        return tmp_path / "a.usdz"

    return write


@pytest.mark.parametrize(
    "colours",
    [
        'color3f[] primvars:displayColor = [(1,0,0), (0,0,1)] (interpolation = "uniform")',
        'color3f[] primvars:displayColor = [(0,0,1), (1,0,0)] (interpolation = "faceVarying")\n'
        "int[] primvars:displayColor:indices = [1,1,1,1, 0,0,0,0,0]",
        """rel material:binding = </blue>
        def GeomSubset "square" {
            uniform token familyName = "materialBind"
            int[] indices = [0]
            rel material:binding = </red>
        }""",
    ],
)
def test_polygons_are_coloured_in_each_way(save, colours, capfd):
    red = material("red", "color3f inputs:diffuseColor = (1,0,0)")
    blue = material("blue", "color3f inputs:diffuseColor = (0,0,1)")
    scene = read_scan(save(f'def Mesh "m" {{ {POLYGONS} {colours}\n}}', red, blue), **AS_IT_IS)
    assert len(scene.xyz) == pytest.approx(2.25 / 0.025**2, abs=2)
    assert (scene.rgb == np.where(scene.xyz[:, :1] < 1, RED, BLUE)).all()
    assert (scene.normal == [0, 0, 1]).all()
    assert "Warning" not in capfd.readouterr().err


@pytest.mark.parametrize("channel", ["diffuseColor", "emissiveColor"])
def test_a_texture_is_read_from_inside_the_package(save, tmp_path, channel):
    (tmp_path / "0").mkdir()
    Image.fromarray(np.uint8([[RED] * 4] * 2 + [[BLUE] * 4] * 2)).save(tmp_path / "0/wall.png")
    shaders = """def Shader "image" {
            uniform token info:id = "UsdUVTexture"
            asset inputs:file = @0/wall.png@
            float2 inputs:st.connect = </scan/turn.outputs:result>
            float3 outputs:rgb
        }
        def Shader "turn" {
            uniform token info:id = "UsdTransform2d"
            float inputs:rotation = 90
            float2 inputs:scale = (0.5, 0.5)
            float2 inputs:translation = (1, 0)
            float2 inputs:in.connect = </scan/reader.outputs:result>
            float2 outputs:result
        }
        def Shader "reader" {
            uniform token info:id = "UsdPrimvarReader_float2"
            token inputs:varname.connect = </scan.inputs:frame:stPrimvarName>
            float2 outputs:result
        }
        token inputs:frame:stPrimvarName = "uv0"
    """
    mesh = f"""def Mesh "m" {{ {POLYGONS}
        uniform token orientation = "leftHanded"
        rel material:binding = </scan>
        texCoord2f[] primvars:uv0 = [(0,0), (1,0), (1,1), (0,1), (2,0), (2,0.5), (2,1)] (
            interpolation = "vertex"
        )
    }}"""
    inputs = f"color3f inputs:{channel}.connect = </scan/image.outputs:rgb>"
    packed = save(mesh, material("scan", inputs, shaders))
    (tmp_path / "0/wall.png").unlink()
    scene = read_scan(packed, **AS_IT_IS)
    assert (scene.rgb == np.where(scene.xyz[:, :1] > 1, RED, BLUE)).all()  # u has become v
    assert (scene.normal == [0, 0, -1]).all()
    loose = read_scan_file(tmp_path / "source.usda", None)
    assert loose.rgb is None and loose.notes == ["Could not find wall.png."]


def test_instances_are_placed_and_what_is_hidden_is_left_out(save):
    dot = 'def Points "dot" {\npoint3f[] points = [(1, 0, 0)]\n%s\n}'
    path = save(
        'class Xform "model" {\n' + dot % moved(0, 0, 1) + "\n}",
        """def Xform "room" {
            float xformOp:rotateZ.timeSamples = {5: 90, 9: 0}
            uniform token[] xformOpOrder = ["xformOp:rotateZ"]""",
        *(
            f'def "copy{x}" (instanceable = true\nreferences = </model>) {{\n{moved(x, 0, 0)}\n}}'
            for x in (10, 20)
        ),
        f"""def PointInstancer "many" {{
            rel prototypes = [</room/many/kinds/dot>]
            int[] protoIndices = [0, 0, 0]
            point3f[] positions = [(30, 0, 0), (40, 0, 0), (50, 0, 0)]
            float3[] scales = [(1, 1, 1), (1, 1, 1), (2, 2, 2)]
            int64[] invisibleIds = [1]
            def Xform "kinds" {{\n{moved(7, 7, 7)}\n{dot % moved(0, 0, 1)}\n}}
        }}""",
        'def Xform "off" {\ntoken visibility = "invisible"\n' + dot % "" + "\n}",
        'def Xform "aid" {\nuniform token purpose = "guide"\n' + dot % "" + "\n}",
        'def Sphere "ball" {}\n}',
    )
    surface = read_scan_file(path, None)
    assert surface.xyz.round(4).tolist() == [[0, 11, 1], [0, 21, 1], [0, 31, 1], [0, 52, 2]]
    assert surface.notes == ["Left out 1 shape (Sphere)."]


def test_read_scan_takes_the_stated_axis_and_units(save):
    path = save(f'def Mesh "m" {{ {POLYGONS} }}', metadata='upAxis = "Y"\nmetersPerUnit = 2')
    assert np.ptp(read_scan(path, align=False).xyz, axis=0) == pytest.approx([5, 0, 2], abs=0.1)


def test_cubes_as_roomplan_writes_them(save):
    cube = """def Cube "%s" {
        double size = 1
        rel material:binding = </%s>
        matrix4d xformOp:transform = ((0,0,2,0), (0,1,0,0), (-0.5,0,0,0), (%d,0,0,1))
        uniform token[] xformOpOrder = ["xformOp:transform"]
    }"""
    path = save(
        cube % ("Table0", "grey", 3),
        cube % ("Opening0", "clear", 9),
        material("grey", "color3f inputs:diffuseColor = (0.2159, 0.2159, 0.2159)"),
        material("clear", "float inputs:opacity = 0"),
    )
    scene = read_scan(path, **AS_IT_IS)
    offsets = scene.xyz - [3, 0, 0]
    assert np.abs(offsets).max(axis=0) == pytest.approx([0.25, 0.5, 1])
    assert ((offsets * scene.normal).sum(axis=1) > 0).all()
    assert (scene.rgb == 128).all()


@pytest.mark.parametrize(
    ("metadata", "given", "up", "scale"),
    [
        ('upAxis = "Y"\nmetersPerUnit = 0.3048', {}, (0, 1, 0), 0.3048),
        ('upAxis = "Z"\nmetersPerUnit = 1', {"up": "x", "units": "cm"}, (1, 0, 0), 0.01),
        ("metersPerUnit = 1", {"room_height": 3}, None, None),
        ("metersPerUnit = 0.01", {}, None, None),  # which would make it 2.5 cm long
        ("", {}, None, None),
    ],
)
def test_stated_axes_and_units_count_unless_overruled_or_absurd(save, metadata, given, up, scale):
    path = save(f'def Mesh "m" {{ {POLYGONS} }}', metadata=metadata)
    hints = read_hinted_scan(path, ScanHints.parse(**given)).hints
    assert (hints.up, hints.scale) == (up, scale)


@pytest.mark.parametrize(
    ("prim", "cause"),
    [
        ('def Xform "empty" {}', "holds no points"),
        ('def Mesh "m" {', "cut short"),
        ('def "m" (references = @gone.usdc@) {}', "refers to are missing"),
        ('def Mesh "m" {' + POLYGONS.replace("6,2]", "6,9]") + "}", "names a vertex"),
        ('def Mesh "m" {' + POLYGONS.replace("[4, 5]", "[4, 9]") + "}", "do not match"),
        ('def PointInstancer "m" {\nrel prototypes = </m>\n}', "form a loop"),
    ],
)
def test_a_bad_file_is_explained(save, prim, cause):
    with pytest.raises(PvcapError, match=f"source.usda: .*{cause}"):
        read_scan(save(prim, suffix=".usda"))


def test_instances_count_towards_the_limit(save, monkeypatch):
    monkeypatch.setattr("pvcap.io.scans.usd.MAX_POINTS", 20)
    copies = [f'def "copy{index}" (references = </m>) {{}}' for index in range(2)]
    with pytest.raises(PvcapError, match="more points than the limit of 20"):
        read_scan(save(f'def Mesh "m" {{ {POLYGONS} }}', *copies))


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.usdz", "pxr", "usd"), ("a.e57", "pye57", "e57")]
)
def test_a_missing_extra_names_its_command(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(b"x")
    with pytest.raises(PvcapError, match=rf'pip install ".\[{extra}\]"'):
        read_scan(tmp_path / name)
