"""Captioning a frame store once, so that no teacher has to run during training."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from pvcap.db import Store, manifest
from pvcap.db.frames import TEACHER_CORPUS, caption_frames
from pvcap.errors import PvcapError
from pvcap.model import load_checkpoint, ranks
from pvcap.model.checkpoint import choose_device
from pvcap.model.inputs import prepare
from pvcap.scene import Caption, Scene
from pvcap.text import detokenize
from pvcap.train.evaluate import check_classes
from pvcap.train.leaks import check_unseen
from pvcap.train.pseudocap.teacher import Outcomes, Teacher, TeacherConfig


def label_frames(
    checkpoint: str | PathLike[str],
    frames: Store,
    *,
    min_confidence: float | None = None,
    settings: Sequence[str] = (),
    device: str | None = None,
) -> Outcomes:
    """Replace the store's captions with the checkpoint's. A job's processes share the frames.

    `settings`, such as `check=true`, change the teacher's own.
    """
    model, corpus, training = load_checkpoint(checkpoint, str(ranks.join(choose_device(device))))
    if model.captioner is None or corpus is None:
        raise PvcapError(f"{checkpoint}: has no caption head, so it cannot teach")
    check_classes(model, frames)
    try:
        db = frames.database
    except PvcapError:
        pass  # frames that hold their own points can outlive their database
    else:
        check_unseen(model, db, "val")
    config = TeacherConfig().updated(training.get("teacher", {}), checkpoint)
    if min_confidence is not None:
        config = config.updated({"min_confidence": min_confidence})
    teacher = Teacher(model, config := config.overridden(None, settings))

    def describe(frame: Scene) -> Iterator[Caption]:
        [kept] = teacher.label([prepare(frame, model.config)], [frame.objects.names])
        for row, (tokens, confidence) in kept.items():
            id_ = int(frame.objects.ids[row])
            yield Caption(
                frame.name, id_, TEACHER_CORPUS, "0", detokenize(tokens), tokens, confidence
            )

    about = manifest.Teacher(
        checkpoint=Path(checkpoint).name, corpus=corpus, min_confidence=config.min_confidence
    )
    caption_frames(frames, describe, about, (ranks.rank(), ranks.world()), ranks.gather)
    outcomes = Outcomes()
    for own in ranks.gather(dict(teacher.outcomes)):
        outcomes.update(own)
    outcomes.warn_if_useless()
    return outcomes
