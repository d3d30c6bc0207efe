"""Read one scan, in any usual format, units and way up, as a scene. `reader` is the entry point."""

from pvcap.io.scans.reader import read_scan_with_notes as open_scan  # noqa: F401  # ALIAS
