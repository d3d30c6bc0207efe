"""Can a grounding head learn relations? It is given the true boxes and classes of simulated rooms.

python -m benchmarks.relations DB --kind relational

No detector is involved, so what a head gets wrong here is its own doing.
"""

import time
from typing import Annotated

import numpy as np
import torch
import typer
from torch import nn
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from pvcap.db import open_store
from pvcap.model.heads.enhancement import FeatureEnhancement, floor_centres
from pvcap.model.heads.grounding import GroundingSpec
from pvcap.model.heads.grounding.losses import GroundingTargets, grounding_losses
from pvcap.model.records import PaddedProposals
from pvcap.scene import Objects
from pvcap.text import Vocabulary
from pvcap.train.config import StageConfig
from pvcap.train.optimisers import learning_rate_at
from pvcap.train.presets import preset

_SCANS_PER_STEP = 4
_SENTENCES_PER_SCAN = 24
_RELATION_WORDS = {"closest", "nearest", "farthest", "furthest"}


def is_relation_only(tokens: tuple[str, ...]) -> bool:
    """Whether only a relation tells the simulator's sentence's object from its namesakes."""
    return not _RELATION_WORDS.isdisjoint(tokens)


def sentences_of(objects: Objects) -> list[tuple[int, tuple[str, ...]]]:
    rows = enumerate(objects.caption_rows())
    return [(row, caption.tokens) for row, captions in rows for caption in captions]


def true_proposals(scans: list[Objects], enhancement: nn.Module, classes: int) -> PaddedProposals:
    boxes = [torch.tensor(objects.boxes) for objects in scans]
    labels = [one_hot(torch.tensor(objects.classes).long(), classes).float() for objects in scans]
    class_scores = pad_sequence(labels, batch_first=True)
    is_present = class_scores.any(2)
    padded_boxes = pad_sequence(boxes, batch_first=True)
    proposals = PaddedProposals(class_scores, padded_boxes, class_scores, is_present, is_present)
    centres = torch.cat([floor_centres(scan_boxes[None, :, :3]) for scan_boxes in boxes])
    return enhancement(proposals, class_scores[..., :0], centres)


def main(
    db: str,
    kind: Annotated[str, typer.Option(help="attention, which is 3DJCG's, or relational.")],
    steps: int = 1000,
    learning_rate: float = 2e-3,
    only_relations: Annotated[bool, typer.Option(help="Train on no other sentences.")] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", help="Under `model`.")] = None,
) -> None:
    store = open_store(db)
    training, held_out = ([*map(store.objects, store.split(name))] for name in ("train", "val"))
    training = [objects for objects in training if len(objects)]
    vocabulary = Vocabulary.from_sentences(t for s in training[:500] for _, t in sentences_of(s))
    config = preset("tiny").model.updated({"grounding": {"kind": kind, "paste": 0}})
    config = config.overridden(None, settings or ())
    classes = len(store.label_set.classes)
    torch.manual_seed(0)
    enhancement = FeatureEnhancement(classes, [], config.joint)
    spec = GroundingSpec(vocabulary, classes, config.joint)
    head = config.grounding.implementation(config.grounding, spec)
    weights = [*enhancement.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(weights, fused=True)
    schedule = StageConfig(learning_rate=learning_rate)
    rng = np.random.default_rng(0)

    start = time.process_time()
    for step in range(steps):
        scans = [training[index] for index in rng.integers(len(training), size=_SCANS_PER_STEP)]
        queries = []
        for index, objects in enumerate(scans):
            pool = [
                s for s in sentences_of(objects) if not only_relations or is_relation_only(s[1])
            ]
            for choice in rng.permutation(len(pool))[:_SENTENCES_PER_SCAN]:
                row, tokens = pool[choice]
                queries.append((tokens, index, objects.boxes[row], int(objects.classes[row])))
        if not queries:
            continue
        sentences, *columns = zip(*queries, strict=True)
        targets = GroundingTargets(sentences, *(torch.tensor(np.array(c)) for c in columns))
        losses = grounding_losses(head, true_proposals(scans, enhancement, classes), targets)
        optimiser.zero_grad()
        sum(losses.values()).backward()
        nn.utils.clip_grad_norm_(weights, 5)
        optimiser.param_groups[0]["lr"] = learning_rate_at(step, steps, schedule)
        optimiser.step()

    outcomes = []
    enhancement.eval()
    head.eval()
    for objects in held_out:
        rows, sentences = zip(*sentences_of(objects), strict=True)
        with torch.no_grad():
            proposals = true_proposals([objects], enhancement, classes)
            logits = head(proposals, sentences, torch.zeros(len(rows), dtype=torch.int64))
        for row, tokens, chosen in zip(rows, sentences, logits.proposal.argmax(1), strict=True):
            chance = 1 / (objects.classes == objects.classes[row]).sum()
            outcomes.append((is_relation_only(tokens), chosen == row, chance))
    table = np.array(outcomes, float)
    for title, part in (("Relation only", table[table[:, 0] > 0]), ("All", table)):
        _, accuracy, chance = 100 * part.mean(axis=0)
        print(f"{title}: {accuracy:.1f}% of {len(part):,}, and {chance:.1f}% by class and chance.")
    print(f"It took {time.process_time() - start:.0f} s of CPU.")


if __name__ == "__main__":
    typer.run(main)
