"""Swin3D's attention within windows."""
