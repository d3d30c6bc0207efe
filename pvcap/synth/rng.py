"""A random number generator for code that draws one value at a time, where NumPy's is slow."""

import random
from collections.abc import Mapping
from typing import Self, TypeVar

import numpy as np

T = TypeVar("T")


class ScalarRNG(random.Random):
    """Python's generator, with the further distributions that the simulator needs.

    One generator feeds a whole scan, so a change in the order of draws changes every seed's scan.
    """

    @classmethod
    def from_seeds(cls, *seeds: int) -> Self:
        """Create a generator that is independent of the generator for any other seeds.

        Args:
            *seeds: Non-negative integers, such as a dataset's seed and a scan's index.
        """
        return cls(int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0]))

    def chance(self, probability: float) -> bool:
        """Draw from a Bernoulli distribution.

        Args:
            probability: The probability of True.
        """
        return self.random() < probability

    def weighted_choice(self, weights: Mapping[T, float]) -> T:
        """Draw one key of a mapping.

        Args:
            weights: Each option's weight. The weights need not sum to 1.
        """
        return self.choices(list(weights), list(weights.values()))[0]

    def sign(self) -> int:
        """Draw -1 or 1, with equal probability."""
        return self.choice((-1, 1))

    def spawn_numpy(self) -> np.random.Generator:
        """Seed a NumPy generator from this one, for drawing whole arrays."""
        return np.random.default_rng(self.getrandbits(63))
