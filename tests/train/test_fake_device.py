"""The code that a GPU runs, on a stand-in device that is as strict as CUDA.

The device cannot be removed from a process, so the checks run in another, which they all share.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from pvcap.synth import write_database
from tests.train import fake_device_checks as checks

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the real GPU is tested instead")


@pytest.fixture(scope="module")
def on_device():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), checks.install) as process:
        yield lambda check, *arguments: process.submit(check, *arguments).result()


@pytest.fixture(scope="module")
def db_path(one_room):
    return one_room.path


@pytest.fixture(scope="module")
def indoor_db_path(tmp_path_factory):
    """The same room, with the included model's classes."""
    return write_database(
        tmp_path_factory.mktemp("indoor") / "db.zarr", 1, seed=39, spacing=0.05
    ).path


def test_the_device_refuses_and_counts_as_cuda_would(on_device):
    on_device(checks.check_strictness)


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", checks.NETWORKS)
def test_every_network_trains_resumes_and_answers(on_device, db_path, tmp_path, name, precision):
    on_device(checks.check_training, db_path, tmp_path, name, precision)


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", ["indoor-heads", "finetune"])
def test_the_included_model_trains_further(on_device, indoor_db_path, tmp_path, name, precision):
    on_device(
        checks.check_training_from_the_included_model, indoor_db_path, tmp_path, name, precision
    )


def test_the_included_model_answers_as_on_a_cpu(on_device, indoor_db_path, tmp_path):
    on_device(checks.check_answers, indoor_db_path, tmp_path)


def test_nms_and_the_caption_context_of_a_batch_are_as_on_a_cpu(on_device, db_path):
    on_device(checks.check_batched_searches, db_path)


def test_a_step_waits_no_more_often_for_a_larger_batch(on_device, db_path, tmp_path):
    on_device(checks.check_step_counts, db_path, tmp_path, "large", "mle", 25)
