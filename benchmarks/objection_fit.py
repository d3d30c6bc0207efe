"""Fit the model behind `SceneGraph.objection`, and write it to pvcap/graph/weights.json.

python -m benchmarks.objection_fit ROOMS SENTENCES... --simulated DB

Give it the arguments that `benchmarks.graph_fit` was given. Each sentence is scored by a scorer
that was fitted without its room, since the package's scorer flatters the sentences that it saw.
The thresholds and the printed figures come from cross-validation over the same folds of rooms.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import typer
from scipy import optimize, sparse, special

from benchmarks.graph_fit import (
    distinct_examples,
    fit_fold_scorers,
    simulated_examples,
    write_weights,
)
from benchmarks.language_data import (
    NUM_FOLDS,
    Example,
    Room,
    fold_of,
    moved_examples,
    read_examples,
)
from pvcap.graph import SceneGraph
from pvcap.graph.objection_features import (
    ANY_NOUN,
    MIN_RATE,
    NEIGHBOUR_METRES,
    Features,
    NeighbourRates,
    SentenceMeasurer,
)
from pvcap.graph.objections import ObjectionModel, broken_rule, misnames
from pvcap.graph.scorer import Scorer, load_weights
from pvcap.text import tokenize
from pvcap.text.nouns import head_noun, name_words

Placement = Literal["own object", "other room", "same scan"]

# Of ScanRefer's sentences, out of fold. It leaves like margins to 10% on their own object and to
# 50% in another room.
OWN_REJECTION_RATE = 0.087
COMPLETE_MARGIN = 0.25  # in log-odds, by which the threshold for a complete scene is stricter
# Nr3D's speakers chose among namesakes, so they wrote differently. More of them fits worse.
CORPUS_WEIGHTS = {"scanrefer": 1.0, "nr3d": 0.1, "simulated": 0.05}
PLACEMENT_WEIGHTS: dict[Placement, float] = {"own object": 1, "other room": 0.95, "same scan": 0.1}
MOVED_COPIES = {"scanrefer": 12, "nr3d": 2, "simulated": 1}
PENALTY = 8.0  # L2, on the sum of the weighted losses
MIN_FEATURE_SENTENCES = 4  # a feature gets a weight if so many sentences have it
MIN_NEIGHBOUR_COUNT = 4  # seen or expected, for a pair of nouns to have a rate of its own
PRIOR_OBJECTS = 10  # draws a rare noun's rates towards those of all nouns


class Trial(NamedTuple):
    """One sentence, checked against one object."""

    source: Example
    """The sentence, on its own object."""
    placement: Placement
    """Which object it was checked against."""
    share: float
    """1 over the number of the sentence's trials with this placement."""
    features: Features
    """The sum of the sentence's features and its claims'."""
    is_rejected_by_rule: bool | None
    """The result if the model is not asked, and otherwise None."""


def count_neighbour_rates(rooms: Sequence[Room]) -> NeighbourRates:
    """Return how often each kind of anchor is near each kind of object in some `rooms`."""
    num_objects = Counter[str]()
    num_near: dict[str, Counter[str]] = defaultdict(Counter)
    for room in rooms:
        nouns = [head_noun(name_words(name)) for name in room.names]
        is_near = SceneGraph(room.names, room.boxes)._scene.layout.floor_gaps < NEIGHBOUR_METRES
        np.fill_diagonal(is_near, False)
        num_objects.update(nouns)
        for noun, neighbours in zip(nouns, is_near, strict=True):
            for anchor in {nouns[row] for row in np.flatnonzero(neighbours)}:
                num_near[anchor][noun] += 1
    rates = {}
    for anchor, counts in sorted(num_near.items()):
        base_rate = counts.total() / num_objects.total()
        if base_rate < MIN_RATE:
            continue
        rates[anchor] = {ANY_NOUN: round(base_rate, 3)}
        for noun, count in sorted(counts.items()):
            if count >= MIN_NEIGHBOUR_COUNT or num_objects[noun] * base_rate >= MIN_NEIGHBOUR_COUNT:
                rate = (count + PRIOR_OBJECTS * base_rate) / (num_objects[noun] + PRIOR_OBJECTS)
                rates[anchor][noun] = max(round(rate, 3), MIN_RATE)
    return rates


def _placements(examples: Sequence[Example]) -> Iterator[tuple[Example, Placement, list[Example]]]:
    """Each sentence, with the objects to check it against."""
    chooser = random.Random(0)
    for corpus, copies in MOVED_COPIES.items():
        sources = [example for example in examples if example.corpus == corpus]
        for source, moves in zip(sources, moved_examples(sources, copies), strict=True):
            names = source.room.names
            rows = [row for row, name in enumerate(names) if name == names[source.row]]
            rows.remove(source.row)
            rows = chooser.sample(rows, min(len(rows), 1))
            yield source, "own object", [source]
            yield source, "other room", moves
            yield source, "same scan", [source._replace(row=row) for row in rows]


def run_trials(
    examples: Sequence[Example], scorers: Sequence[Scorer], neighbour_rates: NeighbourRates
) -> list[Trial]:
    """Measure sentences on their own objects and on namesakes, as `SceneGraph.objection` does.

    Args:
        examples: The sentences. Those of a corpus that is not in `MOVED_COPIES` are left out.
        scorers: For each fold, one that was fitted without it.
        neighbour_rates: From `count_neighbour_rates`.
    """
    graphs: dict[int, SceneGraph] = {}
    trials = []
    for source, placement, targets in _placements(examples):
        for target in targets:
            if id(target.room) not in graphs:
                graphs[id(target.room)] = SceneGraph(target.room.names, target.room.boxes)
            graph = graphs[id(target.room)]
            graph._scorer = scorers[fold_of(source)]
            features, is_rejected = _measure(graph, target, neighbour_rates)
            trials.append(Trial(source, placement, 1 / len(targets), features, is_rejected))
    return trials


def _measure(
    graph: SceneGraph, example: Example, neighbour_rates: NeighbourRates
) -> tuple[Features, bool | None]:
    row = example.row
    description = graph._parse_about(tokenize(example.text), row)
    measurer = SentenceMeasurer(graph._scene.layout, graph._verifier, neighbour_rates)
    measured = measurer.measure(graph._rank(description, row), row)
    features = defaultdict(float, measured.features)
    for claim in measured.claims:
        for name, value in claim.features.items():
            features[name] += value
    if misnames(description, graph.names[row], is_complete=False):
        return features, True
    if graph._verifier.confirms_placement(description, row) or measured.is_unknowable:
        return features, False
    return features, True if broken_rule(description, measured, is_complete=False) else None


def _feature_matrix(trials: Sequence[Trial]) -> tuple[list[str], sparse.csr_array]:
    """The names of the F common features, and their (N, F) values."""
    sentences = defaultdict(set)
    for trial in trials:
        for name in trial.features:
            sentences[name].add(trial.source.text)
    names = sorted(name for name in sentences if len(sentences[name]) >= MIN_FEATURE_SENTENCES)
    columns = {name: column for column, name in enumerate(names)}
    matrix = np.zeros((len(trials), len(names)))
    for row, trial in enumerate(trials):
        for name in columns.keys() & trial.features:
            matrix[row, columns[name]] = trial.features[name]
    return names, sparse.csr_array(matrix)


def _regress(matrix: sparse.csr_array, signs: np.ndarray, importances: np.ndarray) -> np.ndarray:
    """(F,) the weights of a logistic regression, where `signs` is 1 on a sentence's own object."""

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (matrix @ weights)
        loss = importances @ np.logaddexp(0, -margins) + PENALTY * weights @ weights / 2
        slopes = -importances * signs * special.expit(-margins)
        return loss, matrix.T @ slopes + PENALTY * weights

    start = np.zeros(matrix.shape[1])
    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x


def fit(trials: Sequence[Trial], neighbour_rates: NeighbourRates) -> ObjectionModel:
    """Fit the model to `trials` that used these `neighbour_rates`, and print its rejections."""
    names, matrix = _feature_matrix(trials)
    corpora = np.array([trial.source.corpus for trial in trials])
    placements = np.array([trial.placement for trial in trials])
    folds = np.array([fold_of(trial.source) for trial in trials])
    shares = np.array([trial.share for trial in trials])
    signs = np.where(placements == "own object", 1.0, -1.0)
    importances = shares * [CORPUS_WEIGHTS[corpus] for corpus in corpora]
    importances *= [PLACEMENT_WEIGHTS[placement] for placement in placements]

    log_odds = np.zeros(len(trials))
    for fold in range(NUM_FOLDS):
        weights = _regress(matrix, signs, importances * (folds != fold))
        log_odds[folds == fold] = (matrix @ weights)[folds == fold]
    for index, trial in enumerate(trials):
        if trial.is_rejected_by_rule is not None:
            log_odds[index] = -np.inf if trial.is_rejected_by_rule else np.inf
    own_log_odds = log_odds[(corpora == "scanrefer") & (placements == "own object")]
    threshold = float(np.quantile(own_log_odds, OWN_REJECTION_RATE, method="higher"))
    for corpus in CORPUS_WEIGHTS:
        for placement in PLACEMENT_WEIGHTS:
            is_counted = (corpora == corpus) & (placements == placement)
            if is_counted.any():
                rate = np.average(log_odds[is_counted] < threshold, weights=shares[is_counted])
                print(f"Rejected out of fold, {corpus}, {placement}: {100 * rate:.1f}")

    weights = _regress(matrix, signs, importances).round(2)
    return ObjectionModel(
        weights={name: weight for name, weight in zip(names, weights, strict=True) if weight},
        neighbour_rates=neighbour_rates,
        threshold=round(threshold, 2),
        complete_threshold=round(threshold + COMPLETE_MARGIN, 2),
    )


def main(
    rooms: Annotated[Path, typer.Argument(help="The folder of real rooms.")],
    sentences: Annotated[list[Path], typer.Argument(help="ReferIt3D's or ScanRefer's files.")],
    simulated: Annotated[Path, typer.Option(help="A database from the simulator.")],
    fold_scorers: Annotated[
        Path | None, typer.Option(help="A file that keeps the folds' scorers for the next run.")
    ] = None,
) -> None:
    """Fit the check of people's sentences. Some of the sentences must be ScanRefer's."""
    examples = distinct_examples([e for path in sentences for e in read_examples(rooms, path)])
    real_rooms = {example.room.scan: example.room for example in examples}
    neighbour_rates = count_neighbour_rates(list(real_rooms.values()))
    examples += simulated_examples(simulated)
    if fold_scorers is not None and fold_scorers.exists():
        fold_weights = json.loads(fold_scorers.read_bytes())
    else:
        fold_weights = fit_fold_scorers(examples)
        if fold_scorers is not None:
            fold_scorers.write_text(json.dumps(fold_weights))
    trials = run_trials(examples, [Scorer(weights) for weights in fold_weights], neighbour_rates)
    write_weights(load_weights() | {"objections": fit(trials, neighbour_rates)._asdict()})


if __name__ == "__main__":
    typer.run(main)
