"""Readers of caption corpora and word vectors."""
