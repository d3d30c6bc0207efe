"""Pretrained image models, and what they see in a scan's photos. They need the extra `images`.

Importing this package loads neither torch nor transformers: `pvcap.vision.pretrained` does.
"""
