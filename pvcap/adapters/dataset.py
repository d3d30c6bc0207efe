"""A torch `Dataset` over a store or a live mixer.

A store holds scenes. A mixer makes frames: a real scan's room with objects from other scans.
"""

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


def as_tensors(scene: Scene) -> dict[str, Any]:
    """Turn a scene into a dictionary of tensors.

    Args:
        scene: The scene to convert.

    Returns:
        The scene's `name`; its per-point arrays, `extras` too, each with N rows; and its objects'
        `ids` (K,), `boxes` (K, 6) and `classes` (K,). Labels and ids are int64.
    """
    objects = scene.objects
    arrays = {**scene.extras, **scene.arrays}
    arrays |= {"ids": objects.ids, "boxes": objects.boxes, "classes": objects.classes}
    for name in ("instance", "semantic", "ids", "classes"):
        arrays[name] = arrays[name].astype(np.int64)
    return {"name": scene.name} | {name: torch.from_numpy(array) for name, array in arrays.items()}


def collate(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Pack samples end to end into a batch, as Pointcept does.

    Args:
        samples: Results of `as_tensors`. Keys that some of them lack are dropped.

    Returns:
        Each key's tensors concatenated, and other values in lists. Scene k's points end at
        `offset[k]`, and its objects at `object_offset[k]`.
    """
    batch: dict[str, Any] = {}
    for key in samples[0]:
        if all(key in sample for sample in samples):
            values = [sample[key] for sample in samples]
            batch[key] = torch.cat(values) if torch.is_tensor(values[0]) else values
    batch["offset"] = torch.tensor([len(sample["xyz"]) for sample in samples]).cumsum(0)
    batch["object_offset"] = torch.tensor([len(sample["boxes"]) for sample in samples]).cumsum(0)
    return batch


class SceneDataset(Dataset[Any]):
    """The scenes of one split of a store, or fresh frames from a mixer in every epoch.

    Args:
        source: A store, a store's path or URL, or a mixer.
        length: For a mixer, the number of frames in an epoch, by default one for each training
            scan. For a store, the most scenes to take from the start of the split.
        split: The store's split to read.
        paste: A mixer that adds objects to every scene.
        transform: Turns a `Scene` into a sample.

    Raises:
        PvcapError: If mixing is asked of a split other than `train`.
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
        self._paste_mixer = paste
        self._transform = transform
        if not isinstance(paste, Mixer | None):
            raise PvcapError("paste takes a Mixer, such as Mixer(db, MixConfig(mode='plausible')).")
        if split != "train" and (paste or isinstance(source, Mixer)):
            raise PvcapError(f"Mixed scenes hold training objects, so they cannot be {split} data.")
        if isinstance(self._source, Mixer):
            num_scans = len(self._source.db.split("train"))
            self._rows: Sequence[int] = range(num_scans if length is None else length)
        else:
            self._rows = self._source.split(split)[:length]
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Switch to another epoch's frames and pasted objects, also in workers that are running.

        Args:
            epoch: The epoch's number, from 0.
        """
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        row = self._rows[index]  # for a mixer too, so that an index past the end is an error
        mix_index = int(self._epoch) * len(self) + index % len(self)
        if isinstance(self._source, Mixer):
            scene = self._source.frame(mix_index)
        else:
            scene = self._source[row]
        if self._paste_mixer is not None:
            scene = self._paste_mixer.paste(scene, mix_index)
        return self._transform(scene)
