from pvcap.model.ops.unmodified import is_hooked, structure  # noqa: F401  # ALIAS
