"""Fit the scene graph's weights, and write them to pvcap/graph/weights.json.

python -m benchmarks.graph_fit ROOMS SENTENCES... --simulated DB

`benchmarks/language_data.py` describes the folder of rooms. Run `benchmarks.objection_fit`
afterwards, since its model rests on these weights.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.language_data import (
    NUM_FOLDS,
    Example,
    Room,
    fold_of,
    is_held_out,
    moved_examples,
    read_examples,
    read_simulated,
)
from pvcap.graph import SceneGraph, scorer
from pvcap.graph.colours import colour_class, colour_features
from pvcap.graph.scorer import EXCLUDED, PLAUSIBILITY, RANKING, Evidence, Scorer
from pvcap.text import tokenize
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.parser import parse

HIDDEN_UNITS = {"name": 2, "words": 2, "attribute": 8, "between": 12}
DEFAULT_HIDDEN_UNITS = 16
MIN_KEY_SCANS = 8  # a key gets weights if it is seen in so many scans
MIN_DETAIL_SCANS = 30  # the same, for a noun or a wording that goes with a relation
CORPUS_WEIGHTS = {"nr3d": 1.0, "scanrefer": 0.7, "sr3d": 0.6, "simulated": 0.6}
CHECK_WEIGHTS = {"nr3d": 1.0, "scanrefer": 2.0, "sr3d": 0.0, "simulated": 0.3}
MAX_SIMULATED_SENTENCES = 2000
MOVED_COPIES = {"scanrefer": 6, "nr3d": 2}  # of each sentence, in other scans
BATCH_SIZE = 96
LEARNING_RATE = 0.012
KEY_PENALTY = 4e-3
PLAUSIBILITY_PENALTY = 5e-3  # on top of the others
COLOUR_PENALTY = 5e-5
COLOUR_CLASS_PENALTY = 6e-4
SHARED_PENALTY = 2e-4


class Sample(NamedTuple):
    """The evidence for one sentence in one room."""

    example: Example
    """The sentence."""
    evidence: list[Evidence]
    """One for each claim, about C candidates."""
    target: int
    """Which candidate is meant, or -1 if the sentence was moved here from another scan."""
    num_candidates: int
    """C."""


def fit_colours(examples: Sequence[Example]) -> dict[str, Any]:
    """Fit a softmax classifier from mean colour and class to the colour words in `examples`."""
    coloured = []
    labels = []
    for example in examples:
        claims = parse(tokenize(example.text)).subject.claims
        words = {claim.wording for claim in claims if claim.relation == "colour"}
        if len(words) == 1:
            coloured.append(example)
            labels.append(COLOUR_NAMES.index(words.pop()))
    classes = [colour_class(example.room.names[example.row]) for example in coloured]
    common = sorted(name for name, count in Counter(classes).items() if count >= MIN_KEY_SCANS)
    features = colour_features(np.array([e.room.colours[e.row] for e in coloured]))
    inputs = torch.tensor(np.hstack([features, np.array(classes)[:, None] == common]))
    penalties = torch.full((inputs.shape[1],), COLOUR_CLASS_PENALTY, dtype=torch.float64)
    penalties[: features.shape[1]] = COLOUR_PENALTY
    weights = inputs.new_zeros(inputs.shape[1], len(COLOUR_NAMES), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = functional.cross_entropy(inputs @ weights, torch.tensor(labels))
        loss = loss + penalties @ weights.square().sum(1)
        loss.backward()
        return loss

    optimiser.step(closure)
    rows = [_rounded(row) for row in weights.detach().numpy()]
    biases = dict(zip(common, rows[features.shape[1] :], strict=True))
    return {"weights": rows[: features.shape[1]], "classes": biases}


class FamilyModel(nn.Module):
    """The differentiable twin of `Scorer`, for one family of evidence.

    Args:
        evidence: A piece of that family's evidence, for its shapes.
        keys: The keys that get weights. The first is '*', which all evidence has.
    """

    def __init__(self, evidence: Evidence, keys: list[str]) -> None:
        super().__init__()
        self.key_ids = {key: index for index, key in enumerate(keys)}
        num_features = evidence.features.shape[2]
        num_hidden = HIDDEN_UNITS.get(evidence.family, DEFAULT_HIDDEN_UNITS)
        self.width = num_features + num_hidden + 1
        self.hidden = nn.Parameter(torch.randn(num_features, num_hidden) / num_features**0.5)
        initial = torch.zeros(2 * self.width + evidence.cues.shape[1])
        initial[[self.width - 1, 2 * self.width - 1]] = -2.0
        # The first feature and these cues give the hypotheses their meaning from the start.
        initial[0] = 0.0 if evidence.family == "words" else 1.0
        cues = initial[2 * self.width :]
        if evidence.family in ("relation", "between", "side"):
            cues[:3] = torch.tensor([1.5, 1.0, 0.5])
        if evidence.family == "side":
            cues[4:15] = torch.tensor([0.7, 1.5, -1, 1.2, 1.2, 1.5, 1, 1.5, -0.5, 0.3, 1])
        if evidence.family in ("side", "place"):
            cues[[-41, -40, -30, -29, -28, -27, -17, -3]] = torch.tensor([0.5] * 6 + [1.0, -1.5])
        self.initial = initial
        self.vectors = nn.Parameter(torch.zeros(len(keys), len(initial)))
        # A relation's own key may stray further from zero than those of its details.
        is_detail = [
            any(mark in key for mark in "| ") or evidence.family == "words" for key in keys
        ]
        self.penalties = torch.tensor([KEY_PENALTY if d else SHARED_PENALTY for d in is_detail])

    def forward(self, batch: dict[str, Tensor], num_candidates: int) -> Tensor:
        """Return (`num_candidates`, 2) scores, summed over the evidence in a `batch`."""
        vectors = self.initial + batch["keys"] @ self.vectors
        outputs = vectors[:, : 2 * self.width].unflatten(1, (2, -1))
        num_evidence = len(vectors)

        cue_weights = vectors[:, 2 * self.width :].index_select(0, batch["hypothesis_evidence"])
        logits = (batch["cues"] * cue_weights).sum(1)
        normalisers = _sum_by(logits.exp(), batch["hypothesis_evidence"], num_evidence).log()
        log_priors = logits - normalisers[batch["hypothesis_evidence"]]

        features = batch["features"].float()
        if self.training:
            features = functional.dropout(features, 0.05)
        inputs = torch.cat([features, (features @ self.hidden).relu()], dim=1)
        weights = outputs[..., :-1].index_select(0, batch["term_evidence"][batch["cell_term"]])
        scores = (weights * inputs[:, None]).sum(2) + log_priors[batch["cell_hypothesis"], None]
        scores = scores.masked_fill(batch["is_excluded"][:, None], EXCLUDED).clamp(max=40)
        totals = _sum_by(scores.exp(), batch["cell_term"], len(batch["term_evidence"]))
        totals = (totals + outputs[batch["term_evidence"], :, -1].exp()).log()
        totals = totals * batch["factors"][batch["term_evidence"]]
        return _sum_by(totals, batch["term_candidate"], num_candidates)

    def penalty(self) -> Tensor:
        """Return the L2 penalty."""
        keys = self.penalties @ self.vectors.square().sum(1)
        checking = self.vectors[1:, self.width : 2 * self.width]
        keys += PLAUSIBILITY_PENALTY * checking.square().sum()
        return keys + SHARED_PENALTY * self.hidden.square().sum()

    def export(self) -> dict[str, Any]:
        """Return the weights as `Scorer` takes them."""
        vectors = self.vectors.detach().double().numpy().copy()
        vectors[0] += self.initial.numpy()
        keys = {key: _rounded(vectors[index]) for key, index in self.key_ids.items()}
        hidden = self.hidden.detach().double().numpy()
        return {"hidden": [_rounded(row) for row in hidden], "keys": keys}


def _rounded(vector: np.ndarray) -> list[int]:
    return (vector / scorer.WEIGHT_STEP).round().astype(int).tolist()


def _sum_by(values: Tensor, groups: Tensor, num_groups: int) -> Tensor:
    return values.new_zeros(num_groups, *values.shape[1:]).index_add(0, groups, values)


def _pack(placed: list[tuple[Evidence, int]], key_ids: dict[str, int]) -> dict[str, Tensor]:
    """Flatten evidence, each with its first candidate's place in the batch.

    A term is a pair of a candidate and a piece of evidence. A cell is a term under a hypothesis.
    """
    columns: dict[str, list[np.ndarray]] = defaultdict(list)
    keys = np.zeros((len(placed), len(key_ids)), np.float32)
    num_terms = 0
    num_hypotheses = 0
    for index, (evidence, first_candidate) in enumerate(placed):
        candidates, hypotheses, _ = evidence.features.shape
        for key in evidence.keys:
            if key in key_ids:
                keys[index, key_ids[key]] += 1
        is_excluded = evidence.is_excluded
        if is_excluded is None:
            is_excluded = np.zeros((candidates, hypotheses), bool)
        columns["factors"].append(np.array([evidence.factors], np.float32))
        columns["features"].append(evidence.features.reshape(candidates * hypotheses, -1))
        columns["is_excluded"].append(is_excluded.ravel())
        columns["cues"].append(evidence.cues.astype(np.float32))
        columns["hypothesis_evidence"].append(np.full(hypotheses, index))
        columns["term_evidence"].append(np.full(candidates, index))
        columns["term_candidate"].append(first_candidate + np.arange(candidates))
        columns["cell_term"].append(num_terms + np.arange(candidates).repeat(hypotheses))
        columns["cell_hypothesis"].append(num_hypotheses + np.tile(range(hypotheses), candidates))
        num_terms += candidates
        num_hypotheses += hypotheses
    packed = {name: torch.from_numpy(np.concatenate(parts)) for name, parts in columns.items()}
    return packed | {"keys": torch.from_numpy(keys)}


class Batch:
    """Some `samples`, packed for the `models` of their families."""

    def __init__(self, samples: Sequence[Sample], models: dict[str, FamilyModel]) -> None:
        counts = [sample.num_candidates for sample in samples]
        firsts = np.cumsum([0, *counts])
        placed = defaultdict(list)
        for sample, first in zip(samples, firsts, strict=False):
            for evidence in sample.evidence:
                placed[evidence.family].append((evidence, first))
        self.families = {name: _pack(placed[name], models[name].key_ids) for name in placed}
        self.owners = torch.arange(len(samples)).repeat_interleave(torch.tensor(counts))
        targets = torch.tensor([sample.target for sample in samples])
        self.is_moved = targets < 0
        self.targets = torch.from_numpy(firsts[:-1]) + targets.clamp(min=0)
        corpora = [sample.example.corpus for sample in samples]
        self.weights = torch.tensor([CORPUS_WEIGHTS[corpus] for corpus in corpora])
        copies = torch.tensor([MOVED_COPIES.get(corpus, 0) for corpus in corpora])
        self.check_weights = torch.where(self.is_moved, 1 / copies.clamp(min=1), 1)
        self.check_weights *= torch.tensor([CHECK_WEIGHTS[corpus] for corpus in corpora])

    def loss(self, models: dict[str, FamilyModel]) -> Tensor:
        """Return the ranking's cross-entropy plus that of telling moved sentences, by `models`."""
        size = len(self.owners)
        scores = sum(models[name](packed, size) for name, packed in self.families.items())
        ranking = scores[:, RANKING].double()
        normalisers = _sum_by(ranking.exp(), self.owners, len(self.targets)).log()
        ranking_loss = (normalisers - ranking[self.targets]) * self.weights
        signs = 1 - 2 * self.is_moved.float()
        check_loss = functional.softplus(-signs * scores[self.targets, PLAUSIBILITY])
        return (ranking_loss + check_loss * self.check_weights).sum() / BATCH_SIZE


def _is_about_noun(key: str, family: str) -> bool:
    is_detail = "|" in key and family in ("relation", "side", "between")
    return is_detail or any(role in key for role in ("noun ", "anchor ", "facing ", "standing "))


def train(samples: list[Sample], epochs: int) -> dict[str, Any]:
    """Fit the scorer to `samples` for so many `epochs`, and return each family's weights."""
    torch.manual_seed(0)
    shuffler = random.Random(0)
    scans: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    first_evidence = {}
    for sample in samples:
        for evidence in sample.evidence:
            first_evidence.setdefault(evidence.family, evidence)
            for key in evidence.keys if sample.target >= 0 or "absent" in evidence.keys[1] else ():
                scans[evidence.family][key].add(sample.example.room.scan)
    models = {}
    for family, evidence in first_evidence.items():
        common = [
            key
            for key, seen in scans[family].items()
            if len(seen) >= (MIN_DETAIL_SCANS if _is_about_noun(key, family) else MIN_KEY_SCANS)
        ]
        models[family] = FamilyModel(evidence, ["*", *sorted(set(common) - {"*"})])

    samples = shuffler.sample(samples, len(samples))
    starts = range(0, len(samples), BATCH_SIZE)
    batches = [Batch(samples[start : start + BATCH_SIZE], models) for start in starts]
    parameters = [parameter for model in models.values() for parameter in model.parameters()]
    optimiser = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    num_steps = epochs * len(batches)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, num_steps)
    for _ in range(epochs):
        for batch in shuffler.sample(batches, len(batches)):
            optimiser.zero_grad()
            (batch.loss(models) + sum(model.penalty() for model in models.values())).backward()
            optimiser.step()
            schedule.step()
    return {family: model.export() for family, model in sorted(models.items())}


class Collector:
    """Gathers evidence with a given `scorer`, which settles anchors and rivals."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._graphs: dict[tuple[str, int], SceneGraph] = {}

    def _graph(self, room: Room) -> SceneGraph:
        key = room.scan, id(room)
        if key not in self._graphs:
            self._graphs[key] = SceneGraph(room.names, room.boxes, room.colours)
            self._graphs[key]._scorer = self._scorer
        return self._graphs[key]

    def sample(self, example: Example, is_moved: bool) -> Sample | None:
        """Return the sample of an `example`, which `is_moved` or not. None if it has none."""
        graph = self._graph(example.room)
        ranking = graph._rank(graph._parse_about(tokenize(example.text), example.row), example.row)
        places = np.flatnonzero(ranking.candidates.rows == example.row)
        if len(places) == 0:
            return None
        kept = places if is_moved else slice(None)
        evidence = [
            term.evidence._replace(
                features=term.evidence.features[kept].astype(np.float16),
                is_excluded=None if (mask := term.evidence.is_excluded) is None else mask[kept],
            )
            for term in ranking.terms
            if term.evidence.factors[PLAUSIBILITY] or not is_moved
        ]
        if is_moved:
            return Sample(example, evidence, -1, 1)
        return Sample(example, evidence, places[0], len(ranking.candidates.rows))


def distinct_examples(examples: Sequence[Example]) -> list[Example]:
    """Drop the repeats among `examples`, and keep one wording of each of Sr3D's facts."""
    kept = {}
    for example in random.Random(0).sample(examples, len(examples)):
        wording = example.text
        if example.corpus == "sr3d":
            claims = parse(tokenize(example.text)).subject.claims
            wording = str([anchor.noun for claim in claims for anchor in claim.anchors])
        kept[example.room.scan, example.row, example.kind, wording] = example
    return list(kept.values())


def simulated_examples(database: Path) -> list[Example]:
    """Return a fixed sample of the training sentences in a simulated `database`."""
    examples = list(read_simulated(database, "train", num_rooms=48))
    return random.Random(0).sample(examples, MAX_SIMULATED_SENTENCES)


def _moves(examples: Sequence[Example]) -> list[tuple[Example, Example]]:
    """Pairs of a person's sentence and a copy of it that was moved to another room."""
    pairs = []
    for corpus, copies in MOVED_COPIES.items():
        sources = [example for example in examples if example.corpus == corpus]
        for source, moves in zip(sources, moved_examples(sources, copies), strict=True):
            pairs += [(source, move) for move in moves]
    return pairs


def fit_fold_scorers(examples: Sequence[Example], epochs: int = 8) -> list[dict[str, Any]]:
    """Fit one scorer for each fold of rooms, on the sentences of the other folds.

    Args:
        examples: All the sentences. The present weights settle their anchors.
        epochs: For each scorer.

    Returns:
        The weights of `NUM_FOLDS` scorers, each as `Scorer` takes them.
    """
    collector = Collector(scorer.default_scorer())
    samples = [(fold_of(e), collector.sample(e, is_moved=False)) for e in examples]
    for source, move in _moves(examples):
        samples.append((fold_of(source), collector.sample(move, is_moved=True)))
    return [
        train([sample for fold, sample in samples if sample and fold != held_out], epochs)
        for held_out in range(NUM_FOLDS)
    ]


def write_weights(weights: dict[str, Any]) -> None:
    """Write all the scene graph's `weights` into the package."""
    text = json.dumps(weights, separators=(",", ":"))
    scorer.WEIGHTS_FILE.write_text(text.replace('],"', '],\n"').replace('},"', '},\n"') + "\n")


def main(
    rooms: Annotated[Path, typer.Argument(help="The folder of real rooms.")],
    sentences: Annotated[list[Path], typer.Argument(help="ReferIt3D's or ScanRefer's files.")],
    simulated: Annotated[Path, typer.Option(help="A database from the simulator.")],
    hold_out: Annotated[bool, typer.Option(help="Leave out a quarter of the rooms.")] = False,
    rounds: Annotated[int, typer.Option(help="Each starts from the last one's anchors.")] = 2,
    epochs: Annotated[int, typer.Option(help="In each round.")] = 8,
) -> None:
    """Fit the colour classifier and the scorer. The present weights settle the first anchors."""
    examples = distinct_examples([e for path in sentences for e in read_examples(rooms, path)])
    examples = [example for example in examples if not (hold_out and is_held_out(example))]
    moved = [move for _, move in _moves(examples)]
    examples += simulated_examples(simulated)
    print(Counter(example.corpus for example in examples))

    weights = scorer.load_weights()
    weights["colours"] = fit_colours(examples)
    for _ in range(rounds):
        collector = Collector(Scorer(weights["families"]))
        samples = [collector.sample(example, is_moved=False) for example in examples]
        samples += [collector.sample(example, is_moved=True) for example in moved]
        weights["families"] = train([sample for sample in samples if sample], epochs)
    write_weights(weights)


if __name__ == "__main__":
    typer.run(main)
