"""Grounding heads: from proposals and a sentence to a score for each proposal."""
