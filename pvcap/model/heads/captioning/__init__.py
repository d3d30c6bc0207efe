"""Caption heads: from an object's feature and its context to words."""
