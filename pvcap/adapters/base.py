"""The base class of the paste transforms for other frameworks."""

from typing import Any

import numpy as np

from pvcap.augment import MixConfig, Mixer
from pvcap.augment.arrays import plan_paste
from pvcap.augment.label_map import LabelMap, LabelNames
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.scene import Scene

NUM_INDICES = 2**62
"""Each sample draws an index below this, which seeds the choice of its objects.

The same draw decides whether the sample gains objects at all.
"""


class PasteTransform:
    """Pastes objects from a database into a framework's samples.

    A subclass reads its framework's sample in `__call__`, and appends the new objects to it.

    Args:
        db: The database, or its path or URL.
        probability: The chance that a sample gains objects.
        label_map: What the samples' labels mean, if they are not the framework's usual ones: a list
            of names from id 0, a table of names by id, or `"scannet20"`.
        ignore_label: The label for pasted points whose own label is not in `label_map`.
        **settings: Any settings of `MixConfig`. Here `mode` is `plausible` by default.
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
        self.probability = probability
        self.mixer = Mixer(db, MixConfig(mode="plausible").updated(settings))
        self.label_set = self.mixer.db.label_set
        if label_map is None:
            label_map = self._default_label_names()
        self.label_map = LabelMap(self.label_set, label_map, ignore_label)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.mixer.db.path)!r})"

    def _default_label_names(self) -> LabelNames:
        """Return what the framework's labels usually mean. None stands for the database's."""
        return None

    def _draw_index(self) -> int:
        """A transform is not told its epoch, so draw with the generator the framework seeds."""
        return int(np.random.randint(NUM_INDICES))

    def _objects_to_paste(
        self, sample_name: str, xyz: np.ndarray, **annotations: np.ndarray | None
    ) -> Scene | None:
        """Return the objects to add, as a scene, or None to leave the sample as it is.

        `annotations` are any of `semantic`, `instance`, `boxes` and `classes`, as in `plan_paste`.
        """
        index = self._draw_index()
        if index >= self.probability * NUM_INDICES:
            return None
        _, pasted = plan_paste(self.mixer, index, sample_name, xyz, self.label_map, **annotations)
        return pasted
