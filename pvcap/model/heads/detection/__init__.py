"""Detection heads: from a backbone's features to boxes."""
