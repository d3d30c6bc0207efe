"""What must hold before a run starts, so that a mistake shows at once.

A job is the processes that train together. Frames are pseudo frames: scenes mixed from the
database's scans, whose objects a teacher model captions.
"""

from collections.abc import Sequence

from pvcap.class_map import is_indoor
from pvcap.db import Store
from pvcap.db.packing import EXTRA_PREFIX
from pvcap.errors import PvcapError, first_few
from pvcap.model import Checkpoint, Network
from pvcap.model.inputs import MAX_POINTS
from pvcap.runtime.progress import log
from pvcap.train.config import STAGES, TrainConfig
from pvcap.train.distributed import Job


def check_stages(stages: Sequence[str], has_trained_model: bool) -> None:
    """Refuse `stages` that are out of order, or that skip `mle` unless `has_trained_model`."""
    if not stages or list(stages) != [stage for stage in STAGES if stage in stages]:
        raise PvcapError(
            f"The stages are {', '.join(STAGES)}, in that order, not '{','.join(stages)}'."
        )
    if "mle" not in stages and not has_trained_model:
        raise PvcapError(f"{stages[0]} starts from a trained model. Name one with --init.")


def check_batch_size(config: TrainConfig, job: Job) -> None:
    """Refuse a batch size in `config` that the processes of `job` cannot share equally."""
    num_micro_batches = job.world_size * config.accumulate
    if config.batch_size % num_micro_batches:
        raise PvcapError(
            f"batch_size is {config.batch_size} over all processes, so it must be a multiple of "
            f"their number times accumulate, which is {num_micro_batches}."
        )


def check_database(db: Store, config: TrainConfig) -> None:
    """Refuse a `db` that a model of this `config` cannot be trained on."""
    db.require_database()
    db.require_points()
    scans = db.scene_table
    if not scans.objects[db.split("train")].any():
        raise PvcapError(f"{db.path}: has no training scan with objects")
    used = [*db.split("train"), *db.split("val")]
    too_large = [scans.name[row] for row in used if scans.points[row] > MAX_POINTS]
    if too_large:
        raise PvcapError(
            f"{db.path}: the model takes up to {MAX_POINTS:,} points, "
            f"and not {first_few(too_large)}"
        )
    if "multiview" in config.model.inputs:
        # A part is a set of array files that holds the points of several scans.
        parts = (db.manifest.parts[scans.part[row]] for row in used)
        if not all(EXTRA_PREFIX + "multiview" in part.arrays for part in parts):
            raise PvcapError(
                f"{db.path}: has no multiview features. Build it with --features or --multiview."
            )
        recipe = db.manifest.features
        if recipe and recipe.settings.channels != config.model.multiview_channels:
            raise PvcapError(
                f"{db.path}: has {recipe.describe()}, and the model takes "
                f"{config.model.multiview_channels}. "
                f"Pass --set model.multiview_channels={recipe.settings.channels}."
            )


def check_frames(frames: Store, db: Store, stages: Sequence[str], corpus: str | None) -> None:
    """Refuse `frames` of another `db` or `corpus`, and warn if none of `stages` reads them."""
    frames.check_source(db)
    teacher = frames.manifest.teacher
    if teacher and teacher.corpus != corpus:
        raise PvcapError(f"{frames.path}: its teacher learned {teacher.corpus}, not {corpus}")
    if "pseudocap" not in stages:
        log.warning("%s is not read: only the pseudocap stage uses frames.", frames.path)


def can_fine_tune(model: Network) -> bool:
    """Whether `model` has the simulator's classes, and can learn from partial labels."""
    return is_indoor(model.label_set) and model.head.takes_partial_labels


def check_fine_tuning(init: Checkpoint | None) -> None:
    """Refuse to fine-tune without an `init`, or from one that is unlike the included model."""
    if init is None:
        raise PvcapError("Fine-tuning starts from a trained model. Pass --init indoor.")
    if not can_fine_tune(init.model):
        raise PvcapError(
            "Fine-tuning needs a model with the classes of indoor and the faces head, as the "
            "included one has. To train this one further, pass --init without --preset."
        )


def check_classes(model: Network, store: Store) -> None:
    """Refuse a `store` whose classes are not those that `model` learned."""
    if model.label_set.classes != store.label_set.classes:
        raise PvcapError(
            f"{store.path}: has the classes of {store.label_set.name}, "
            f"but the model learned those of {model.label_set.name}"
        )


def check_features(model: Network, store: Store) -> None:
    """Refuse a `store` whose multiview features are not those that `model` learned."""
    learned = model.feature_recipe
    stored = store.manifest.features
    is_same = (learned and learned.fingerprint) == (stored and stored.fingerprint)
    if is_same or "multiview" not in model.config.inputs:
        return
    stored_name = stored.describe() if stored else "no features that pvcap computed"
    learned_name = learned.describe() if learned else "features that were read from a file"
    remedy = "--features-from and the model's checkpoint" if learned else "--multiview"
    raise PvcapError(
        f"{store.path}: has {stored_name}, but the model learned {learned_name}. "
        f"Build the database with {remedy}."
    )
