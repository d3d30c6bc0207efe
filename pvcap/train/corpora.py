"""The one or more caption corpora that a run learns."""

from pvcap.db import Store
from pvcap.metrics.splits import choose_corpus
from pvcap.scene import Caption, Objects

Corpora = tuple[str, ...]
"""Their names. The first is the one that a run is scored on, and that SCST's rewards come from."""


def choose_corpora(db: Store, names: str | None) -> Corpora:
    """The corpora of `db` that `names` lists between commas. By default, as `choose_corpus`."""
    chosen = [choose_corpus(db, name.strip()) for name in names.split(",")] if names else []
    return tuple(filter(None, dict.fromkeys(chosen or [choose_corpus(db, None)])))


def captions_by_object(objects: Objects, corpora: Corpora) -> list[list[Caption]]:
    """For each of `objects`, its sentences in any of `corpora`."""
    return [
        [caption for caption in captions if caption.corpus in corpora]
        for captions in objects.caption_rows()
    ]
