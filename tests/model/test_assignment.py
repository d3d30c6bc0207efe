import numpy as np
import pytest
import torch

from pvcap.geometry import box_iou
from pvcap.model.heads.detection import DetectionSpec
from pvcap.model.heads.detection.assignment import assign_cells, assign_voxels, squared_centerness
from pvcap.model.heads.detection.cagroup import CAGroupConfig, CAGroupHead
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.sparse import Backend, VoxelGrid
from pvcap.model.records import DetectionTargets, Voxels


def centerness(point, box):
    below, above = point - box[:3] + box[3:] / 2, box[:3] + box[3:] / 2 - point
    nearer, farther = np.minimum(below, above), np.maximum(below, above)
    return np.sqrt((nearer / farther).prod()) if nearer.min() > 0 else 0


def test_each_box_claims_its_18_most_central_cells_and_the_smallest_wins():
    torch.manual_seed(0)
    xyz, scene, grid = torch.rand(900, 3), torch.randint(2, (900,)), torch.randint(2, (900,))
    boxes = torch.cat([0.4 + 0.2 * torch.rand(8, 3), 0.2 + 0.6 * torch.rand(8, 3)], 1)
    truth = DetectionTargets(torch.arange(8) // 4, boxes, torch.arange(8) % 2, None)
    owner = assign_cells(xyz, scene, grid, truth, num_scenes=3)
    target = squared_centerness(xyz, boxes[owner]).sqrt()

    wanted, wanted_target = np.full(900, -1), np.zeros(900)
    for k in boxes[:, 3:].prod(1).argsort(descending=True).tolist():
        own = ((scene == truth.scene[k]) & (grid == truth.classes[k])).numpy()
        values = own * np.array([centerness(point, boxes[k].numpy()) for point in xyz.numpy()])
        rows = [row for row in np.argsort(-values)[:18] if values[row] > 0]
        wanted[rows], wanted_target[rows] = k, values[rows]
    assert owner.tolist() == wanted.tolist()
    assert target[owner >= 0].numpy() == pytest.approx(wanted_target[wanted >= 0], abs=1e-4)


@pytest.mark.parametrize("num_boxes", [0, 40])
def test_each_voxel_takes_the_smallest_box_round_it_in_its_own_scene(num_boxes):
    torch.manual_seed(0)
    cells = torch.randint(10, (900, 3))
    grid, _ = VoxelGrid.from_cells(torch.randint(3, (900,)), cells, Backend())
    origins = torch.randn(3, 3)
    xyz = origins[grid.scene] + (grid.cells + 0.5) * 0.1
    scene = 2 * torch.randint(2, (num_boxes,))  # scene 1 has no box
    centres = origins[scene] + 2 * torch.rand(num_boxes, 3) - 0.5  # some are outside their scene
    boxes = torch.cat([centres, torch.rand(num_boxes, 3) * 1.2], 1)
    voxels = Voxels(xyz, None, grid, origins, None, None, None, None)
    assignment = assign_voxels(voxels, DetectionTargets(scene, boxes, None, None), 0.1)

    wanted = torch.full_like(assignment, -1)
    for row in boxes[:, 3:].prod(1).argsort(descending=True):
        is_inside = ((xyz - boxes[row, :3]).abs() < boxes[row, 3:] / 2).all(1)
        wanted[is_inside & (grid.scene == scene[row])] = row
    assert len(wanted.unique()) > num_boxes / 4
    assert torch.equal(assignment, wanted)


def test_cell_sizes_come_from_the_data():
    head = CAGroupHead(CAGroupConfig(width=4, group_kernel=3), DetectionSpec(8, 3, 0.02))
    boxes = torch.tensor([[0, 0, 0, 1, 2, 0.1], [0, 0, 0, 3, 2, 0.1], [0, 0, 0, 1, 1, 1]])
    head.fit_to_training_boxes(boxes, torch.tensor([0, 0, 2]))
    wanted = torch.tensor([[0.3, 0.3, 0.04], [0.04] * 3, [0.15] * 3])
    torch.testing.assert_close(head.cell_sizes, wanted)


def test_the_losses_iou_is_the_scorers():
    torch.manual_seed(0)
    a, b = torch.rand(2, 200, 6)
    assert paired_iou(a, b).numpy() == pytest.approx(
        box_iou(a.numpy(), b.numpy()).diagonal(), abs=1e-5
    )
