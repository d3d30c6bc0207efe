"""A simulated 3D scanner: rendered depth images, TSDF fusion, and a real scanner's artefacts."""

from pvcap.synth.scanner.pipeline import ScanMesh, scan_rooms

__all__ = ["ScanMesh", "scan_rooms"]
