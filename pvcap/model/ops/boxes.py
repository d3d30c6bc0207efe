"""Box arithmetic in torch, with gradients. A box is its centre and its three full sizes."""

import torch
from torch import Tensor


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """(...,) the IoU of each box in (..., 6) `a` with its counterpart in `b`. They broadcast."""
    overlap = (a[..., 3:] + b[..., 3:]) / 2 - (a[..., :3] - b[..., :3]).abs()
    overlap = torch.minimum(overlap, torch.minimum(a[..., 3:], b[..., 3:])).clamp(min=0)
    intersection = _volume(overlap)
    return intersection / (_volume(a[..., 3:]) + _volume(b[..., 3:]) - intersection + 1e-8)


def _volume(sizes: Tensor) -> Tensor:
    x, y, z = sizes.unbind(-1)  # `prod` has a slow gradient where there are zeros
    return x * y * z


def boxes_from_face_distances(xyz: Tensor, distances: Tensor, min_side: float = 0) -> Tensor:
    """(P, 6) boxes, from how far a point is from each face, as in FCOS.

    Args:
        xyz: (P, 3) the points.
        distances: (P, 6) to the low faces in x, y and z, and then to the high ones.
        min_side: The least size of a box, in metres.
    """
    to_low, to_high = distances.chunk(2, 1)
    centres = xyz + (to_high - to_low) / 2
    return torch.cat([centres, (to_high + to_low).clamp(min=min_side)], 1)


def box_faces(boxes: Tensor) -> Tensor:
    """(..., 6) the low corner and then the high corner of each of (..., 6) `boxes`."""
    centres = boxes[..., :3]
    return torch.cat([centres - boxes[..., 3:] / 2, centres + boxes[..., 3:] / 2], -1)
