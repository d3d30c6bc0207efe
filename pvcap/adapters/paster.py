"""What the transforms for other frameworks share."""

from typing import Any

import numpy as np

from pvcap.augment import MixConfig, Mixer
from pvcap.augment.arrays import additions_to
from pvcap.augment.label_map import LabelMap, LabelNames
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.scene import Scene

INDICES = 2**62


class Paster:
    """Pastes objects of the database `db` into a sample, with the chance `probability`.

    `settings` are those of `MixConfig`, but that the mode is `plausible` by default.
    `label_map` and `ignore_label` are as in `paste_arrays`.
    """

    def __init__(
        self,
        db: Store | Location,
        *,
        probability: float = 1.0,
        label_map: LabelNames = None,
        ignore_label: int | None = None,
        **settings: Any,
    ) -> None:
        if not 0 <= probability <= 1:
            raise PvcapError(f"probability must lie between 0 and 1, not {probability}.")
        self.mixer = Mixer(db, MixConfig(mode="plausible").updated(settings))
        self.labels, self.probability = self.mixer.db.label_set, probability
        label_map = self._usual_labels() if label_map is None else label_map
        self.label_map = LabelMap(self.labels, label_map, ignore_label)

    def _usual_labels(self) -> LabelNames:
        """What the framework's labels mean by default."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.mixer.db.path)!r})"

    def _draw(self) -> int:
        """A transform is not told its epoch, so use the generator that the framework seeds."""
        return int(np.random.randint(INDICES))

    def _additions(self, name: str, xyz: np.ndarray, **labels: np.ndarray | None) -> Scene | None:
        """None if this sample is left as it is."""
        index = self._draw()
        if index >= self.probability * INDICES:
            return None
        return additions_to(self.mixer, index, name, xyz, self.label_map, **labels)[1]
