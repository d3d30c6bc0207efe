"""What the labels of another program's arrays mean, in a database's terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.label_names import NYU40, SCANNET20
from pvcap.labels import LabelSet

LabelNames = str | Sequence[str] | Mapping[int, str] | None
"""The name of each label, as a list from 0 or by id; or `scannet20`. None for the database's."""

_IGNORED = (-1, -100, 255)
_SPELLINGS = {"showercurtrain": "shower curtain", "showercurtain": "shower curtain"}
_SPELLINGS |= {"garbagebin": "otherfurniture", "refridgerator": "refrigerator"}


def our_spelling(name: str) -> str:
    """Of a class's name as ScanNet's benchmarks or mmdetection3d spell it."""
    return _SPELLINGS.get(name, name)


class LabelMap:
    """Turns a sample's labels into the database's, and pasted objects' labels back.

    Args:
        label_set: The database's.
        names: What the sample's labels mean. Any that it does not list must be -1, -100 or 255.
        ignore_label: What a pasted point gets if `names` lacks its label. By default, whichever of
            those three the sample has, or else -1 (255 in an unsigned array).
    """

    def __init__(
        self, label_set: LabelSet, names: LabelNames, ignore_label: int | None = None
    ) -> None:
        self._label_set, self._ignore_label = label_set, ignore_label
        if isinstance(names, str) and names != "scannet20":
            raise PvcapError(
                f"label_map is 'scannet20', a list of names or a table, not '{names}'."
            )
        names = SCANNET20 if isinstance(names, str) else names
        self._ours: dict[int, int] | None = None
        if names is None:
            return
        by_id = dict(names if isinstance(names, Mapping) else enumerate(names))
        by_id = {id_: n if n in label_set.labels else our_spelling(n) for id_, n in by_id.items()}
        if unknown := [name for name in by_id.values() if name not in label_set.labels]:
            raise PvcapError(
                f"label_map: the label set {label_set.name} has no {first_few(unknown)}"
            )
        self._ours = {int(id_): label_set.labels.index(name) for id_, name in by_id.items()}

    def ours(self, source: object, theirs: np.ndarray) -> np.ndarray:
        """(N,) the database's label for each of the sample's."""
        theirs = np.ravel(theirs)
        if self._ours is None:
            # NYU40 has 0 for no label, so a sample with another mark has other labels.
            marked = theirs.min(initial=0) < 0 and self._label_set.labels == NYU40
            if (marked and theirs.max() < len(SCANNET20)) or theirs.max(initial=0) >= len(
                self._label_set.labels
            ):
                raise PvcapError(
                    f"{source}: its labels, from {theirs.min()} to {theirs.max()}, are not those "
                    f"of {self._label_set.name}. Say what they mean with label_map, such as "
                    "label_map='scannet20' for ScanNet's training ids."
                )
            return theirs
        values, places = np.unique(theirs, return_inverse=True)
        known = {*self._ours, *_IGNORED, self._ignore_label}
        if unknown := [value for value in values.tolist() if value not in known]:
            raise PvcapError(
                f"{source}: has labels that label_map does not name: {first_few(unknown)}. "
                "For ScanNet200, build the database with --label-set scannet200."
            )
        no_label = self._label_set.no_label
        return np.array([self._ours.get(value, no_label) for value in values.tolist()])[places]

    def theirs(self, ours: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """The label that each of `ours` has in a `sample`'s numbering."""
        if self._ours is None:
            return ours
        ignore = self._ignore_label
        if ignore is None:
            used = (
                mark
                for mark in _IGNORED
                if mark not in self._ours and (sample.astype(int) == mark).any()
            )
            ignore = next(used, 255 if sample.dtype.kind == "u" else -1)
        table = np.full(len(self._label_set.labels) + 1, ignore)
        table[list(self._ours.values())] = list(self._ours)
        return table[ours]
