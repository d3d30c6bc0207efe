"""Each framework's contract. PyTorch Geometric is the real one, and the others are stood in for."""

import importlib
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import Compose, FixedPoints

from pvcap import PvcapError
from pvcap.adapters import mmdet3d, pointcept, pyg, votenet
from pvcap.io import make_scene
from pvcap.label_names import NYU40, SCANNET20

IDS_20 = np.array([NYU40.index(name) for name in SCANNET20])
IDS_18 = IDS_20[2:]


@pytest.fixture
def scene(tagged):
    np.random.seed(0)
    torch.manual_seed(0)
    return tagged[1]


def label_of(scene):
    return np.array([scene.semantic[scene.instance == id_][0] for id_ in scene.objects.ids])


def tight_box(points):
    return [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]


@pytest.mark.parametrize(
    ("adapter", "home"),
    [(pointcept, "pointcept.datasets.transform"), (mmdet3d, "mmdet3d.registry")],
)
def test_importing_registers_the_transform(monkeypatch, adapter, home):
    registered = []
    registry = SimpleNamespace(register_module=lambda module, force: registered.append(module))
    monkeypatch.setitem(sys.modules, home, SimpleNamespace(TRANSFORMS=registry))
    importlib.reload(adapter)
    assert registered == [adapter.PvcapPaste]


def pointcept_sample(scene):
    segment = np.array([SCANNET20.index(n) if n in SCANNET20 else -1 for n in NYU40])[
        scene.semantic
    ]
    return {
        "name": scene.name,
        "coord": scene.xyz.astype(np.float64),
        "color": scene.rgb.astype(np.float32),
        "normal": scene.normal,
        "segment": segment.astype(np.int32),
        "instance": np.where(scene.semantic == 1, 90, scene.instance).astype(np.int32),
        "superpoint": np.arange(len(segment)) // 50,
    }


def test_pointcept(scene, tagged):
    before = pointcept_sample(scene)
    before |= {"colour": scene.rgb, "index_valid_keys": [*list(before)[1:], "strength", "colour"]}
    paste = pickle.loads(pickle.dumps(pointcept.PvcapPaste(str(tagged.path), counts={"chair": 3})))
    after = paste(dict(before))
    points = len(scene.xyz)
    assert after.keys() == before.keys()
    for key in set(before) - {"name", "index_valid_keys"}:
        assert after[key].dtype == before[key].dtype and after[key].flags.writeable
        assert len(after[key]) == len(after["coord"]) and (after[key][:points] == before[key]).all()
    assert set(after["segment"][points:]) == {SCANNET20.index("chair")}
    assert set(after["instance"][points:]) == {91, 92, 93}
    assert after["superpoint"][points:].min() > before["superpoint"].max()
    assert (after["color"] == after["colour"]).all()


def test_scannet200_samples_are_refused_by_a_database_of_20_classes(scene, tagged):
    sample = pointcept_sample(scene)
    sample["segment"][0] = 150
    with pytest.raises(PvcapError, match="--label-set scannet200"):
        pointcept.PvcapPaste(tagged)(sample)


def test_samples_of_20_classes_are_refused_by_a_scannet200_database(scene, build):
    semantic = np.select([scene.semantic == 1, scene.semantic == 2], [0, 2], 170)
    fine = make_scene(
        "a", scene.xyz, semantic=semantic, instance=scene.instance, label_set="scannet200"
    )
    with pytest.raises(PvcapError, match=r"its floor has the label 1, which in .* is 'chair'"):
        pointcept.PvcapPaste(build([fine]))(pointcept_sample(scene))


def test_transforms_follow_the_frameworks_seed_and_their_probability(scene, tagged):
    paste = pointcept.PvcapPaste(tagged, mode="paper", probability=0.5)

    def sizes(seed):
        np.random.seed(seed)
        return [len(paste(pointcept_sample(scene))["coord"]) - len(scene.xyz) for _ in range(30)]

    assert sizes(1) == sizes(1) != sizes(2)
    assert 8 < sizes(1).count(0) < 22 and len(set(sizes(1))) > 8


class Points:
    def __init__(self, table, attribute_dims):
        self.tensor = torch.as_tensor(table).float()
        self.attribute_dims = attribute_dims

    def new_point(self, table):
        return Points(table, self.attribute_dims)


class Boxes:
    """Rows of x, y, bottom z, sizes and yaw."""

    def __init__(self, table):
        self.tensor = torch.as_tensor(table).float()
        self.dims = self.tensor[:, 3:6]
        self.gravity_center = self.tensor[:, :3] + self.dims * torch.tensor([0, 0, 0.5])

    def new_box(self, table):
        return Boxes(table)


@pytest.mark.parametrize("masks", [True, False])
def test_mmdetection3d(scene, tagged, masks):
    labels = label_of(scene)
    boxes = np.pad(scene.objects.boxes[np.isin(labels, IDS_18)], [(0, 0), (0, 1)])
    boxes[:, 2] -= boxes[:, 5] / 2
    table = np.column_stack([scene.xyz, scene.xyz[:, 2] - 0.25, scene.rgb])
    before = {
        "points": Points(table, {"height": 3, "color": [4, 5, 6]}),
        "gt_bboxes_3d": Boxes(boxes),
        "gt_labels_3d": IDS_18.searchsorted(labels[np.isin(labels, IDS_18)]),
    }
    if masks:
        before["pts_semantic_mask"] = scene.semantic.astype(np.int64)
        before["pts_instance_mask"] = scene.instance.astype(np.int64) + 1
    after = mmdet3d.PvcapPaste(tagged, counts={"chair": 2, "others": 6})(dict(before))
    new = after["points"].tensor[len(table) :].numpy()
    new_boxes = Boxes(after["gt_bboxes_3d"].tensor[len(boxes) :])
    new_labels = after["gt_labels_3d"][len(boxes) :]
    assert after.keys() == before.keys()
    assert len(new_labels) == len(new_boxes.tensor) and list(new_labels).count(2) == 2
    np.testing.assert_allclose(new[:, 3], new[:, 2] - 0.25, atol=1e-5)
    assert new[:, 4:].max() > 100
    if masks:
        instance, semantic = (
            after[f"pts_{n}_mask"][len(table) :] for n in ("instance", "semantic")
        )
        boxed = [id_ for id_ in np.unique(instance) if semantic[instance == id_][0] in IDS_18]
        assert instance.min() > before["pts_instance_mask"].max() and len(boxed) < len(
            set(instance)
        )
        wanted = [tight_box(new[instance == id_, :3]) for id_ in boxed]
        np.testing.assert_allclose(
            torch.hstack([new_boxes.gravity_center, new_boxes.dims]), wanted, atol=1e-5
        )
        mapped = np.where(np.isin(scene.semantic, IDS_18), IDS_18.searchsorted(scene.semantic), 18)
        with pytest.raises(PvcapError, match="paste before they are mapped"):
            mmdet3d.PvcapPaste(tagged)(before | {"pts_semantic_mask": mapped})


@pytest.mark.parametrize("with_ids", [False, True])
def test_votenet(scene, tagged, with_ids):
    vertices = np.hstack([scene.xyz, scene.rgb, scene.normal], dtype=np.float32)[
        :, : 6 + 3 * with_ids
    ]
    boxes = np.column_stack([scene.objects.boxes, label_of(scene), scene.objects.ids])
    # ScanRefer's has a box, and so captions, for an object that lost all its points.
    boxes = (
        np.vstack([boxes, [0, 0, 0, 0, 0, 0, 5, 70]])
        if with_ids
        else boxes[np.isin(boxes[:, 6], IDS_18), :7]
    )
    given = (
        vertices,
        (scene.instance + 1).astype(np.uint32),
        scene.semantic.astype(np.uint32),
        boxes,
    )
    paste = votenet.PvcapPaste(tagged, max_boxes=len(boxes) + 3, counts={"chair": 5, "others": 5})
    *got, colour = paste(*given, colour=scene.rgb)
    for before, after in zip(given, got, strict=True):
        assert after.dtype == before.dtype and (after[: len(before)] == before).all()
    assert (colour == got[0][:, 3:6]).all() and len(got[3]) == len(boxes) + 3
    xyz, instance, semantic = (array[len(vertices) :] for array in got[:3])
    rows = [
        [*tight_box(xyz[instance == id_, :3]), semantic[instance == id_][0], id_ - 1]
        for id_ in np.unique(instance)
    ]
    rows = rows if with_ids else [row[:7] for row in rows if row[6] in IDS_18]
    np.testing.assert_allclose(got[3][len(boxes) :], rows, atol=1e-5)
    assert instance.min() > (71 if with_ids else given[1].max())


def test_pytorch_geometric(scene, tagged):
    arrays = {"pos": scene.xyz, "x": np.hstack([scene.rgb / 255, scene.normal], dtype=np.float32)}
    arrays |= {
        "y": scene.semantic.astype(np.int64),
        "instance": scene.instance,
        "colour": scene.rgb,
    }
    arrays |= {"boxes": scene.objects.boxes, "classes": scene.objects.classes}
    data = Data(
        **{key: torch.from_numpy(array) for key, array in arrays.items()}, num_nodes=len(scene.xyz)
    )
    data.edge_index = torch.zeros(2, 5, dtype=torch.int64)
    paste = pyg.PvcapPaste(tagged, x=("rgb", "normal"))
    after = paste(data)
    assert after.validate() and "edge_index" not in after
    assert data.num_nodes == len(data.pos) == len(scene.xyz) and "edge_index" in data
    assert after.num_nodes == len(after.y) == len(after.instance) > len(scene.xyz)
    torch.testing.assert_close(after.x[:, :3] * 255, after.colour.float())
    assert len(after.boxes) == len(after.classes) == len(after.instance.unique()) - 1
    pipeline = Compose([paste, FixedPoints(500)])
    assert Batch.from_data_list([pipeline(data), pipeline(data)]).x.shape == (1000, 6)
    with pytest.raises(PvcapError, match="Name its parts"):
        pyg.PvcapPaste(tagged)(data)
