"""Instance masks, for the heads in which every voxel proposes the box of its own object."""

import numpy as np

from pvcap.geometry.instances import assign_votes
from pvcap.model.records import Detections, NetworkOutput, Voxels

_MIN_FOREGROUND = 0.4  # the least probability that a voxel of a mask is on any object
_BOX_MARGIN = 0.03  # metres that a point of a mask may lie outside its box


def masks_from_votes(
    output: NetworkOutput[Voxels], detections: Detections, xyz: np.ndarray
) -> np.ndarray:
    """(N,) each point's row in `detections`, or -1. A voxel goes to the box that it voted for.

    Args:
        output: For a batch of one scene.
        detections: That scene's boxes.
        xyz: (N, 3) its points.
    """
    if not len(detections):
        return np.full(len(xyz), -1, np.int32)
    voxels = output.backbone_output
    unmirrored_view = slice(len(voxels.xyz))  # its proposals precede any mirrored view's
    probabilities = output.proposals.class_probabilities()[unmirrored_view].cpu().numpy()
    votes = output.proposals.boxes[unmirrored_view].cpu().numpy()
    box_of_voxel = assign_votes(votes, probabilities, detections.boxes, detections.class_scores)
    box_of_voxel[probabilities.sum(axis=1) < _MIN_FOREGROUND] = -1
    box_of_point = box_of_voxel[voxels.voxel_of_point.cpu().numpy()]
    # A voxel on an object's edge also holds points of the floor or the wall.
    boxes = detections.boxes[box_of_point]
    is_inside = (abs(xyz - boxes[:, :3]) <= boxes[:, 3:] / 2 + _BOX_MARGIN).all(axis=1)
    return np.where(is_inside, box_of_point, -1)
