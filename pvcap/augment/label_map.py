"""Translating semantic labels between another program's samples and a database."""

from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.errors import PvcapError, first_few
from pvcap.label_names import NYU40, SCANNET20
from pvcap.labels import LabelSet

LabelNames = str | Sequence[str] | Mapping[int, str] | None
"""The names of a sample's labels: a list from id 0, a table by id, or `"scannet20"`.

None means that the sample has the database's labels.
"""

_IGNORE_LABELS = (-1, -100, 255)  # what other programs use for "no label"
# Other programs' names for classes, misspelt as they are there, and pvcap's name for each.
_SPELLINGS = {
    "showercurtrain": "shower curtain",
    "showercurtain": "shower curtain",
    "garbagebin": "otherfurniture",
    "refridgerator": "refrigerator",
}


def canonical_name(name: str) -> str:
    """Return pvcap's spelling of a class `name` from ScanNet's benchmarks or mmdetection3d."""
    return _SPELLINGS.get(name, name)


class LabelMap:
    """Turns a sample's labels into the database's, and the labels of pasted points back.

    Args:
        label_set: The database's label set.
        names: What the sample's labels mean. Any label that is not listed must be -1, -100 or 255.
        ignore_label: What a pasted point gets if `names` lacks its label. The default is whichever
            of those three the sample has, or else -1 (255 in an unsigned array).

    Raises:
        PvcapError: If a name is not one of the database's labels.
    """

    def __init__(
        self, label_set: LabelSet, names: LabelNames, ignore_label: int | None = None
    ) -> None:
        self._label_set = label_set
        self._ignore_label = ignore_label
        self._database_label_of = None if names is None else _label_table(label_set, names)

    def to_database(self, sample_name: object, labels: np.ndarray) -> np.ndarray:
        """Translate a sample's labels into the database's.

        Args:
            sample_name: What to call the sample in an error message.
            labels: (N,) or (N, 1) labels in the sample's numbering.

        Returns:
            (N,) labels in the database's numbering.

        Raises:
            PvcapError: If the labels cannot be those that this map was made for.
        """
        labels = np.ravel(labels)
        table = self._database_label_of
        if table is None:
            self._require_database_labels(sample_name, labels)
            return labels
        unique_labels, inverse = np.unique(labels, return_inverse=True)
        known = {*table, *_IGNORE_LABELS, self._ignore_label}
        unknown = [label for label in unique_labels.tolist() if label not in known]
        if unknown:
            raise PvcapError(
                f"{sample_name}: has labels that label_map does not name: {first_few(unknown)}. "
                "For ScanNet200, build the database with --label-set scannet200."
            )
        no_label = self._label_set.no_label
        return np.array([table.get(label, no_label) for label in unique_labels.tolist()])[inverse]

    def to_sample(self, labels: np.ndarray, sample_labels: np.ndarray) -> np.ndarray:
        """Translate the database's labels into a sample's.

        Args:
            labels: (M,) labels in the database's numbering.
            sample_labels: The sample's labels, which show the value that it uses for "ignore".

        Returns:
            (M,) labels in the sample's numbering.
        """
        table = self._database_label_of
        if table is None:
            return labels
        ignore_label = self._ignore_label
        if ignore_label is None:
            ignore_label = _guess_ignore_label(sample_labels, table)
        sample_label_of = np.full(len(self._label_set.labels) + 1, ignore_label)  # the last for -1
        sample_label_of[list(table.values())] = list(table)
        return sample_label_of[labels]

    def _require_database_labels(self, sample_name: object, labels: np.ndarray) -> None:
        # NYU40 has 0 for no label, so a sample that marks it with a negative has other labels.
        looks_like_scannet20 = (
            labels.min(initial=0) < 0
            and self._label_set.labels == NYU40
            and labels.max() < len(SCANNET20)
        )
        if looks_like_scannet20 or labels.max(initial=0) >= len(self._label_set.labels):
            raise PvcapError(
                f"{sample_name}: its labels, from {labels.min()} to {labels.max()}, are not those "
                f"of {self._label_set.name}. Say what they mean with label_map, such as "
                "label_map='scannet20' for ScanNet's training ids."
            )


def _label_table(
    label_set: LabelSet, names: str | Sequence[str] | Mapping[int, str]
) -> dict[int, int]:
    """Return the database's label for each of a sample's labels."""
    if isinstance(names, str):
        if names != "scannet20":
            raise PvcapError(
                f"label_map is 'scannet20', a list of names or a table, not '{names}'."
            )
        names = SCANNET20
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    name_of_label = {
        label: name if name in label_set.labels else canonical_name(name) for label, name in pairs
    }
    unknown = [name for name in name_of_label.values() if name not in label_set.labels]
    if unknown:
        raise PvcapError(f"label_map: the label set {label_set.name} has no {first_few(unknown)}")
    return {int(label): label_set.labels.index(name) for label, name in name_of_label.items()}


def _guess_ignore_label(sample_labels: np.ndarray, named_labels: Mapping[int, int]) -> int:
    """Return a usual "no label" value that the sample has and does not name, or else a default."""
    for label in _IGNORE_LABELS:
        if label not in named_labels and (sample_labels.astype(int) == label).any():
            return label
    return 255 if sample_labels.dtype.kind == "u" else -1
