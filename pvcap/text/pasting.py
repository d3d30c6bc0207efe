from pvcap.graph.pasting import still_true as still_true  # ALIAS
