"""A model's results in the frame and units of the scan's file: as JSON, CSV, PLY and GLB."""
