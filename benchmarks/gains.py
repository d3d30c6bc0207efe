"""Arms of an experiment side by side, with intervals that cover both seeds and test rooms."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from pvcap.metrics import SplitScores, tables


class Figure(NamedTuple):
    value: float
    resampled: list[float]
    """Over draws of the test rooms, which are the same for every arm."""

    @classmethod
    def of(cls, scores: SplitScores, key: str) -> Self:
        return cls(scores.values[key] or 0.0, scores.resampled[key].round(3).tolist())


def gain(ours: Sequence[Figure], theirs: Sequence[Figure]) -> str:
    """The mean over paired seeds. Its 95% interval adds Student's for those to the rooms'."""
    pairs = list(zip(ours, theirs, strict=True))
    by_seed = np.array([a.value - b.value for a, b in pairs])
    by_rooms = np.mean([np.subtract(a.resampled, b.resampled) for a, b in pairs], axis=0)
    seeds = stats.t.ppf(0.975, len(pairs) - 1) * stats.sem(by_seed) if len(pairs) > 1 else 0
    return f"{by_seed.mean():+.1f} ± {np.hypot(seeds, 1.96 * np.nanstd(by_rooms)):.1f}"


def table(arms: Mapping[str, Sequence[Mapping[str, Figure]]], against: int = 1) -> str:
    """Each figure's mean, and its gain over the first arm. The first figure's, over `against`."""
    baselines, rows = list(arms.values()), []
    for place, (title, seeds) in enumerate(arms.items()):
        row = {"Arm": title}
        for column, key in enumerate(seeds[0]):
            own = [seed[key] for seed in seeds]
            row[key] = f"{np.mean([figure.value for figure in own]):.1f}"
            for base in range(1 if column else against):
                name = f"{key} over arm {base}"
                row[name] = gain(own, [s[key] for s in baselines[base]]) if place > base else ""
        rows.append(row)
    return tables.format_rows(rows, "markdown")
