"""Backbones: from input voxels to features at half their resolution."""

from pvcap.model.backbones.sparse_unet import SparseUNet

__all__ = ["SparseUNet"]
