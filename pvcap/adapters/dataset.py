"""A torch `Dataset` over a store or a live mixer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from pvcap.augment import Mixer
from pvcap.db import Store, open_store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.scene import Scene

Sample = dict[str, Any]


def as_tensors(scene: Scene) -> Sample:
    """Its `name`, per-point arrays and extras, and its objects' `ids`, `boxes` and `classes`."""
    arrays = {**scene.extras, **scene.arrays}
    arrays |= {name: getattr(scene.objects, name) for name in ("ids", "boxes", "classes")}
    for name in ("instance", "semantic", "ids", "classes"):
        arrays[name] = arrays[name].astype(np.int64)
    return {"name": scene.name} | {name: torch.from_numpy(array) for name, array in arrays.items()}


def collate(samples: Sequence[Sample]) -> Sample:
    """A packed batch: scene k's points end at `offset[k]`, its objects at `object_offset[k]`."""
    keys = [key for key in samples[0] if all(key in sample for sample in samples)]
    columns = {key: [sample[key] for sample in samples] for key in keys}
    batch = {key: torch.cat(c) if torch.is_tensor(c[0]) else c for key, c in columns.items()}
    for name, key in (("offset", "xyz"), ("object_offset", "boxes")):
        batch[name] = torch.tensor(list(map(len, columns[key]))).cumsum(0)
    return batch


class SceneDataset(Dataset[Any]):
    """The scenes of one split of a store, or `length` frames of a mixer in each epoch.

    With `paste`, that mixer adds objects to each. `transform` turns a `Scene` into a sample.
    """

    def __init__(
        self,
        source: Store | Mixer | Location,
        length: int | None = None,
        *,
        split: str = "train",
        paste: Mixer | None = None,
        transform: Callable[[Scene], Any] = as_tensors,
    ) -> None:
        self._source = source if isinstance(source, Store | Mixer) else open_store(source)
        self._paste, self._transform = paste, transform
        if not isinstance(paste, Mixer | None):
            raise PvcapError("paste takes a Mixer, such as Mixer(db, MixConfig(mode='plausible')).")
        if split != "train" and (paste or isinstance(source, Mixer)):
            raise PvcapError(f"Mixed scenes hold training objects, so they cannot be {split} data.")
        if isinstance(self._source, Mixer):
            scans = len(self._source.db.split("train"))
            self._rows: Sequence[int] = range(scans if length is None else length)
        else:
            self._rows = self._source.split(split)[:length]
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Each epoch has other frames and other pasted objects. Running workers see it too."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        row, number = self._rows[index], int(self._epoch) * len(self) + index % len(self)
        scene = self._source.frame(number) if isinstance(self._source, Mixer) else self._source[row]
        return self._transform(self._paste.paste(scene, number) if self._paste else scene)
