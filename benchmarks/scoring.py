"""Our scorers beside pycocoevalcap, on a corpus the size of ScanRefer's val split."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.timing import Row, compare
from pvcap.db import Store
from pvcap.io.captions.files import gather_captions
from pvcap.metrics import References, score_captions
from pvcap.text import Vocabulary

_OBJECTS, _BATCH = 2068, 256


def rows(db: Store, captions: list[Path]) -> Iterator[Row]:
    """Each object's first sentence is scored against its others."""
    table = gather_captions((), captions)[0] or [
        c for k in range(len(db)) for c in db.objects(k).caption_table
    ]
    by_object: dict[object, list[tuple[str, ...]]] = {}
    for caption in table:
        by_object.setdefault((caption.scene, caption.object_id), []).append(caption.tokens)
    groups = list(islice(cycle(own for own in by_object.values() if len(own) > 1), _OBJECTS))
    said, wanted = (
        [" ".join(own[0]) for own in groups],
        [list(map(" ".join, own[1:])) for own in groups],
    )
    corpus = dict(enumerate(wanted)), {k: [text] for k, text in enumerate(said)}

    def peer() -> None:
        Cider().compute_score(*corpus)
        Bleu(4).compute_score(*corpus, verbose=0)
        Rouge().compute_score(*corpus)

    size = f"{len(said):,} objects, {sum(map(len, wanted)):,} references"
    work = f"CIDEr-D, BLEU and ROUGE-L from strings: {size}"
    yield compare(work, lambda: score_captions(said, wanted), "pycocoevalcap", peer, repeats=3)

    vocabulary = Vocabulary.from_sentences(tokens for own in groups for tokens in own)
    encoded = [[vocabulary.encode(tokens, 200) for tokens in own] for own in groups]
    prepared, batch = References([own[1:] for own in encoded]), [own[0] for own in encoded]

    def rewards() -> None:
        for first in range(0, len(batch), _BATCH):
            own = batch[first : first + _BATCH]
            prepared.cider(own, first + np.arange(len(own)))

    work = f"CIDEr-D rewards for the same, in batches of {_BATCH}, on prepared references"
    yield compare(work, rewards, "pycocoevalcap", lambda: Cider().compute_score(*corpus), repeats=3)
