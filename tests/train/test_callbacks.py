"""Training a model of one's own, with callbacks."""

from unittest.mock import Mock, call

import pytest
import torch

from pvcap import PvcapError
from pvcap.model import Checkpoint
from pvcap.train.callbacks import Callback
from pvcap.train.loggers import WandbLogger
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.start import build_model

CONFIG = preset("tiny").updated({"model": {"voxel": 0.15}, "save_minutes": 0})
BRIEFLY = {"stages": "mle,scst", "max_steps": 2, "device": "cpu"}


def test_callbacks_are_told_of_everything_in_order(db, tmp_path):
    callback, wandb_run = Mock(Callback), Mock()
    run = train(db, CONFIG, tmp_path, callbacks=[callback, WandbLogger(wandb_run)], **BRIEFLY)
    each_stage = ["on_stage_start", "on_step", "on_step", "on_validation", "on_stage_end"]
    assert [name for name, _, _ in callback.mock_calls] == 2 * each_stage
    assert callback.mock_calls[-2] == call.on_validation("scst", 2, run.evaluation)
    assert {"loss", "caption", "learning_rate"} < set(callback.on_step.mock_calls[0].args[2])
    logged = [entry.args[0] for entry in wandb_run.log.mock_calls]
    assert logged[1]["mle/step"] == 2 and "mle/loss" in logged[1]
    assert logged[-1]["scst/val_cider@0.5"] == run.evaluation.scores["cider@0.5"]


def test_a_given_model_is_trained_in_place_and_resumes(db, tmp_path):
    class Interrupt(Callback):
        def on_step(self, stage, step, metrics):
            if step == 2:
                raise KeyboardInterrupt

    whole = train(db, CONFIG, tmp_path / "whole", **BRIEFLY).model.state_dict()
    other_settings = CONFIG.updated({"model": {"voxel": 0.5}})  # the model's own count
    with pytest.raises(KeyboardInterrupt):
        model = build_model(db, CONFIG)
        train(db, other_settings, tmp_path / "a", model=model, callbacks=[Interrupt()], **BRIEFLY)
    model = build_model(db, CONFIG)
    assert train(db, CONFIG, tmp_path / "a", model=model, resume=True, **BRIEFLY).model is model
    torch.testing.assert_close(model.state_dict(), whole, rtol=0, atol=0)
    assert model.training_scans

    with pytest.raises(PvcapError, match="Give a model, or"):
        train(db, CONFIG, tmp_path / "b", model=model, init=Checkpoint(model, None, {}))
