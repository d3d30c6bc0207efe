"""A transform for Pointcept. Importing this registers it, if Pointcept is installed."""

from contextlib import suppress
from typing import Any

from pvcap.adapters.paster import Paster
from pvcap.augment.join import append, extend
from pvcap.augment.label_map import LabelNames
from pvcap.label_names import NYU40

_PER_POINT = ("coord", "color", "normal", "superpoint", "strength", "segment", "instance")


class PvcapPaste(Paster):
    """Put it first, or at least before any tilt, `GridSample` and `NormalizeColor`."""

    def _usual_labels(self) -> LabelNames:
        return "scannet20" if self.labels.labels == NYU40 else None

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        name = data.get("name", "The sample")
        semantic, instance = data.get("segment"), data.get("instance")
        if instance is not None and instance.max() < 0:  # its loader's stand-in for a missing file
            instance = None
        added = self._additions(name, data["coord"], semantic=semantic, instance=instance)
        if added is None:
            return data
        for key in dict.fromkeys(data.get("index_valid_keys", _PER_POINT)):
            if key not in data:
                continue
            if key == "segment":
                data[key] = append(data[key], added.semantic)
            elif key == "superpoint":  # one new for each object
                rows = added.objects.rows_of(added.instance)
                data[key] = append(data[key], rows + int(data[key].max()) + 1)
            else:
                data[key] = extend(data[key], "xyz" if key == "coord" else key, added)
        return data


with suppress(ImportError):
    from pointcept.datasets.transform import TRANSFORMS

    TRANSFORMS.register_module(module=PvcapPaste, force=True)
