from pvcap.viz.splats import downsample_scene as thinned  # noqa: F401  # ALIAS
