"""A transform for Pointcept. Importing this registers it, if Pointcept is installed."""

from contextlib import suppress
from typing import Any

from pvcap.adapters.base import PasteTransform
from pvcap.augment.join import append_pasted, append_rows
from pvcap.augment.label_map import LabelNames
from pvcap.label_names import NYU40

# The per-point arrays to extend, in a sample that has no `index_valid_keys`.
_DEFAULT_POINT_KEYS = ("coord", "color", "normal", "superpoint", "strength", "segment", "instance")


class PvcapPaste(PasteTransform):
    """Pastes objects into a Pointcept sample. It takes the arguments of `PasteTransform`.

    Put it first, or at least before any tilt, `GridSample` and `NormalizeColor`. With a database
    of NYU40 labels, `segment` is taken to hold ScanNet's 20 training ids.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        """Add objects to a sample, in place.

        Args:
            data: The sample, with `coord` (N, 3). Every key in its `index_valid_keys` is extended.
        """
        instance = data.get("instance")
        if instance is not None and instance.max() < 0:  # the loader's stand-in for a missing file
            instance = None
        sample_name = data.get("name", "The sample")
        pasted = self._objects_to_paste(
            sample_name, data["coord"], semantic=data.get("segment"), instance=instance
        )
        if pasted is None:
            return data

        for key in dict.fromkeys(data.get("index_valid_keys", _DEFAULT_POINT_KEYS)):  # each once
            if key not in data:
                continue
            if key == "coord":
                data[key] = append_pasted(data[key], "xyz", pasted)
            elif key == "segment":
                data[key] = append_rows(data[key], pasted.semantic)
            elif key == "superpoint":  # a new one for each object
                object_rows = pasted.objects.rows_of(pasted.instance)
                data[key] = append_rows(data[key], object_rows + int(data[key].max()) + 1)
            else:
                data[key] = append_pasted(data[key], key, pasted)
        return data

    def _default_label_names(self) -> LabelNames:
        return "scannet20" if self.label_set.labels == NYU40 else None


with suppress(ImportError):
    from pointcept.datasets.transform import TRANSFORMS

    TRANSFORMS.register_module(module=PvcapPaste, force=True)
