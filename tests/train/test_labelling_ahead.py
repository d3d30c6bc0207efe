"""The teacher's checks in worker processes, ahead of the training step."""

import multiprocessing
import os
from functools import partial

import pytest
import torch

from pvcap.errors import PvcapError
from pvcap.train.callbacks import Callback
from pvcap.train.corpora import choose_corpora
from pvcap.train.presets import OUR_PSEUDOCAP, preset
from pvcap.train.pseudocap.ahead import label_ahead
from pvcap.train.pseudocap.choice import DraftChooser
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.run import train
from pvcap.train.samples import TrainingSamples, make_mixer
from pvcap.train.start import build_model

CHANGES = {
    "model": {"voxel": 0.15, "caption": {"max_tokens": 6}},
    "teacher": {"min_confidence": 0, "draws": 6},
    "batch_size": 2,
    "hide_colour": 0,
}
CONFIG = preset("tiny").updated(OUR_PSEUDOCAP).updated(CHANGES)


def make_teacher(db):
    torch.manual_seed(0)
    return Teacher(build_model(db, CONFIG), CONFIG.teacher)


def make_batches(db):
    """The second has no pseudo frame."""
    make_frame = partial(make_mixer(db, CONFIG).frame, sentences=False)
    samples = TrainingSamples(db, CONFIG, choose_corpora(db, None), "pseudocap", 14, make_frame)
    loaded = [samples[index] for index in range(len(samples))]
    frames = [sample for sample in loaded if sample.is_pseudo]
    scans = [sample for sample in loaded if not sample.is_pseudo]
    return [[frames[0], scans[0], frames[1]], [scans[1]], frames[2:4], frames[4:5]]


@pytest.mark.parametrize("workers", [0, 2])
def test_each_frame_gets_the_labels_that_it_would_alone(db, workers):
    alone = make_teacher(db)
    wanted = []
    for batch in make_batches(db):
        for sample in batch:
            if sample.is_pseudo:
                [labels] = alone.label([sample.scene], [sample.names])
                for row, caption in labels.items():
                    sample.captions[row] = caption.tokens
        wanted.append([sample.captions for sample in batch])

    teacher = make_teacher(db)
    batches = label_ahead(teacher, make_batches(db), workers, dtype=None)
    assert [[sample.captions for sample in batch] for batch in batches] == wanted
    assert teacher.outcomes == alone.outcomes
    assert teacher.outcomes.num_captioned > 5


def refuse(*_):
    raise PvcapError("no such word")


def die(*_):
    os._exit(3)


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="workers need the patch")
@pytest.mark.parametrize(
    ("failure", "error", "text"),
    [(refuse, PvcapError, "no such word"), (die, RuntimeError, "exited unexpectedly")],
)
def test_a_workers_failure_reaches_the_caller(db, monkeypatch, failure, error, text):
    monkeypatch.setattr(DraftChooser, "choose", failure)
    teacher = make_teacher(db)
    with pytest.raises(error, match=text):
        list(label_ahead(teacher, make_batches(db)[:1], workers=1, dtype=None))


class Interrupt(Callback):
    def on_step(self, stage, step, metrics):
        if step == 2:
            raise KeyboardInterrupt


def test_a_run_resumes_exactly_though_batches_were_under_way(db, tmp_path):
    def run(name, workers, **options):
        config = CONFIG.updated({"workers": workers, "save_minutes": 0})
        options |= {"model": make_teacher(db).model, "stages": "pseudocap", "max_steps": 4}
        return train(db, config, tmp_path / name, device="cpu", **options).folder

    whole = run("whole", workers=0)
    children = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt):
        run("resumed", workers=2, callbacks=[Interrupt()])
    assert set(multiprocessing.active_children()) <= children
    resumed = run("resumed", workers=1, resume=True)
    assert resumed.record("pseudocap").read_text() == whole.record("pseudocap").read_text()
    assert '"caption"' in whole.record("pseudocap").read_text()
    assert resumed.weights("pseudocap").read_bytes() == whole.weights("pseudocap").read_bytes()
