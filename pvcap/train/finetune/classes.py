"""How a database's classes stand to those of the model that is fine-tuned on it.

The model keeps all its classes. A database's class covers those of them that map to it, as `chair`
may cover the armchairs. One that covers none is new, and the model gains it.
"""

import numpy as np

from pvcap.class_map import class_map, find_class
from pvcap.db import Store
from pvcap.errors import first_few
from pvcap.labels import LabelSet
from pvcap.model import Network
from pvcap.model.losses import PartialLabels
from pvcap.model.new_classes import add_classes
from pvcap.runtime.progress import log

_CATCH_ALL_CLASS = "object"  # the included model's name for a thing that it has no other name for


class ClassCover:
    """Which of a model's C classes each of a database's D classes covers.

    Args:
        label_set: The model's. It starts with the classes of `indoor`.
        db: The database. Only its `train` split counts.

    Attributes:
        new_classes: The classes of training objects that cover none of the model's.
        is_unlabelled: (C,) whether no training object can be of that class of the model.
    """

    def __init__(self, label_set: LabelSet, db: Store) -> None:
        self._model_classes = label_set.classes
        self._db_classes = db.label_set.classes
        mapping = class_map(label_set, db.label_set)
        assert mapping is not None
        self._covers = np.arange(len(self._db_classes))[:, None] == mapping  # (D, C)

        is_training = (db.scene_table.split == "train").repeat(db.scene_table.objects)
        labelled = np.unique(db.object_table.category[is_training])
        self.new_classes = [self._db_classes[k] for k in labelled if not self._covers[k].any()]
        self.is_unlabelled = ~self._covers[labelled].any(axis=0)

    def partial_labels(self, classes: np.ndarray) -> PartialLabels:
        """What is known of a scan whose objects have these (K,) `classes` of the database."""
        return PartialLabels(self._covers[classes], self.is_unlabelled)

    def model_class(self, db_class: int, raw_name: str) -> int:
        """The one class of the model that best names an object of a `db_class` and `raw_name`."""
        covers = self._covers[db_class]
        for name in (raw_name, self._db_classes[db_class], _CATCH_ALL_CLASS):
            class_id = find_class(name, self._model_classes)
            if class_id >= 0 and covers[class_id]:
                return class_id
        return int(covers.argmax())


def with_classes_of(db: Store, model: Network) -> Network:
    """`model`, or a copy of it that has the new classes of `db` too. It logs what matches."""
    cover = ClassCover(model.label_set, db)
    log.info(
        "The training scans' labels cover %d of the model's %d classes. It keeps them all.",
        (~cover.is_unlabelled).sum(),
        len(cover.is_unlabelled),
    )
    if not cover.new_classes:
        return model
    log.info("New to the model: %s.", first_few(cover.new_classes, 20))
    return add_classes(model, cover.new_classes, template=_CATCH_ALL_CLASS)
