from pvcap.model.ops.decoding.top_k import top_k_words as likeliest  # noqa: F401  # ALIAS
