"""Captioning a frame store once, so that no teacher has to run during training.

A frame is a pseudo frame: a mixed scene whose objects are known, but not their captions.
"""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from pvcap.db import Store, manifest
from pvcap.db.frame_captions import TEACHER_CORPUS, caption_frames
from pvcap.errors import PvcapError
from pvcap.model import load_checkpoint
from pvcap.model.inputs import prepare_scene
from pvcap.scene import Caption, Scene
from pvcap.text import detokenize
from pvcap.train.checks import check_classes, check_features
from pvcap.train.distributed import join_job
from pvcap.train.leaks import check_unseen
from pvcap.train.pseudocap.teacher import Teacher, TeacherConfig, TeacherOutcomes


def label_frames(
    checkpoint: str | PathLike[str],
    frames: Store,
    *,
    min_confidence: float | None = None,
    settings: Sequence[str] = (),
    device: str | None = None,
) -> TeacherOutcomes:
    """Replace a frame store's captions with a teacher's. A job's processes share the frames.

    Args:
        checkpoint: The teacher. It starts from the `teacher` settings that it was trained with.
        frames: The frame store.
        min_confidence: Drop captions below this, in place of the checkpoint's threshold.
        settings: Other changes to the teacher's settings, such as `check=true`.
        device: Such as `cpu` or `cuda`. By default the GPU, if there is one.
    """
    job = join_job(device)
    model, corpus, training = load_checkpoint(checkpoint, str(job.device))
    if model.captioner is None or corpus is None:
        raise PvcapError(f"{checkpoint}: has no caption head, so it cannot teach")
    check_classes(model, frames)
    check_features(model, frames)
    try:
        db = frames.database
    except PvcapError:
        pass  # frames that hold their own points can outlive their database
    else:
        check_unseen(model, db, "val")
    config = TeacherConfig().updated(training.get("teacher", {}), checkpoint)
    if min_confidence is not None:
        config = config.updated({"min_confidence": min_confidence})
    config = config.overridden(assignments=settings)
    teacher = Teacher(model, config)

    def captions_of(frame: Scene) -> Iterator[Caption]:
        [kept] = teacher.label([prepare_scene(frame, model.config)], [frame.objects.names])
        for row, (tokens, confidence) in kept.items():
            yield Caption(
                scene=frame.name,
                object_id=int(frame.objects.ids[row]),
                corpus=TEACHER_CORPUS,
                annotation_id="0",
                text=detokenize(tokens),
                tokens=tokens,
                confidence=confidence,
            )

    teacher_record = manifest.TeacherRecord(
        checkpoint=Path(checkpoint).name, corpus=corpus, min_confidence=config.min_confidence
    )
    caption_frames(frames, captions_of, teacher_record, (job.rank, job.world_size), job.gather)
    outcomes = TeacherOutcomes()
    for counts in job.gather(dict(teacher.outcomes)):
        outcomes.update(counts)
    outcomes.warn_if_useless()
    return outcomes
