"""The default settings of fine-tuning, which depend on the database and the starting model."""

from pvcap.db import Store
from pvcap.model import Checkpoint
from pvcap.train.checks import check_fine_tuning
from pvcap.train.config import TrainConfig
from pvcap.train.finetune.classes import ClassCover
from pvcap.train.presets import preset

_MIN_SAMPLES = 400  # in a run, simulated rooms included, however few scans there are
_FEW_SCANS = 20  # beyond this many, the starting detector's share falls in proportion
_PASTED_PER_NEW_CLASS = 3  # objects, in each scan that is pasted into
_MAX_FAVOURED_CLASSES = 8  # with more new classes than this, the mixer favours any rare class


def finetune_config(db: Store, init: Checkpoint) -> TrainConfig:
    """The preset `finetune`, as `pvcap train --init indoor` fits it to a database.

    Few scans get more epochs, and many keep less of the starting weights. The mixer pastes the
    objects of any new classes. Without new classes, few scans leave the detection head alone,
    since what it learns from them does harm in other rooms.

    Args:
        db: The database to fine-tune on.
        init: The included checkpoint, or one that was fine-tuned from it. It gives `model`.

    Raises:
        PvcapError: If that checkpoint is of another kind.
    """
    check_fine_tuning(init)
    config = preset("finetune").model_copy(update={"model": init.model.config})
    num_scans = max(len(db.split("train")), 1)
    epochs = max(config.mle.epochs, _MIN_SAMPLES / num_scans)
    start_share = config.finetune.start_share * min(_FEW_SCANS / num_scans, 1)
    config = config.updated({"mle": {"epochs": epochs}, "finetune": {"start_share": start_share}})
    new_classes = ClassCover(init.model.label_set, db).new_classes
    if 0 < len(new_classes) <= _MAX_FAVOURED_CLASSES:
        counts = dict.fromkeys(new_classes, _PASTED_PER_NEW_CLASS)
        config = config.updated({"mix": {"counts": counts}})
    if not new_classes and num_scans <= _FEW_SCANS:
        config = config.updated({"finetune": {"head_rate": 0}})
    return config
