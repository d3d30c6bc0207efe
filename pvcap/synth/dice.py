"""Random choices for code that makes them one at a time, where NumPy's generator is slow."""

import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Dice(random.Random):
    @classmethod
    def seeded(cls, *numbers: int) -> "Dice":
        """Independent of the dice for any other `numbers`."""
        return cls(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def times(self, fewest: int, most: int) -> range:
        """To repeat something a random number of times."""
        return range(self.randint(fewest, most))

    def weighted(self, weights: Mapping[T, float]) -> T:
        """One of the keys."""
        return self.choices(list(weights), list(weights.values()))[0]

    def sign(self) -> int:
        return self.choice((-1, 1))

    def about(self, spread: float) -> float:
        """Normally distributed round 0."""
        return self.gauss(0, spread)

    def numpy(self) -> np.random.Generator:
        """For drawing whole arrays."""
        return np.random.default_rng(self.getrandbits(63))
