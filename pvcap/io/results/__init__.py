"""Convert a model's results back to the frame and units of the scan's file."""
