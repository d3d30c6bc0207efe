"""Box arithmetic in torch, with gradients. A box is its centre and its three full sizes."""

import torch
from torch import Tensor
from torch.nn.functional import pad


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


def smallest_claimant(boxes: Tensor, objects: Tensor, rows: Tensor, num_rows: int) -> Tensor:
    """(`num_rows`,) for each row, the object with the smallest box that claims it, or -1.

    Args:
        boxes: (K, 6) the objects' boxes.
        objects: (claims,) the object that makes each claim, or -1 for a void one.
        rows: (claims,) the row, such as a voxel, that each is on.
        num_rows: How many rows there are.
    """
    # Smaller objects get higher ranks. The padding makes the index -1 give -1.
    largest_first = boxes[:, 3:].prod(1).argsort(descending=True, stable=True)
    ranks = pad(largest_first.argsort(), (0, 1), value=-1)
    best_ranks = ranks.new_full((num_rows,), -1).scatter_reduce_(0, rows, ranks[objects], "amax")
    return pad(largest_first, (0, 1), value=-1)[best_ranks]


def box_faces(boxes: Tensor) -> Tensor:
    """(..., 6) the low corner and then the high corner of each of (..., 6) `boxes`."""
    centres = boxes[..., :3]
    return torch.cat([centres - boxes[..., 3:] / 2, centres + boxes[..., 3:] / 2], -1)
