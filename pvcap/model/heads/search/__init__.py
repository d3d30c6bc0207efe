"""Turning a caption head's probabilities into captions, for many objects at once."""

from pvcap.model.heads.search.beams import beam_search
from pvcap.model.heads.search.graphed import GraphedSearch
from pvcap.model.heads.search.sampling import RandomStream, sample
from pvcap.model.heads.search.state import SearchResult

__all__ = ["GraphedSearch", "RandomStream", "SearchResult", "beam_search", "sample"]
