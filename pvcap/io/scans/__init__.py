"""Read one scan, in any usual format, units and way up, as a scene. `reader` is the entry point."""
