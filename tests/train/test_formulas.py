"""The schedule, the losses and the teacher's consensus, against values worked out by hand."""

import math

import numpy as np
import pytest
import torch

from pvcap.model.heads.detection import DetectionSpec
from pvcap.model.heads.detection.losses import focal_loss
from pvcap.model.heads.detection.votenet import VoteClusters, VoteNetConfig, VoteNetHead
from pvcap.model.records import DetectionTargets, NetworkOutput
from pvcap.text import Vocabulary
from pvcap.train.config import StageConfig
from pvcap.train.optimisers import learning_rate_at
from pvcap.train.pseudocap.consensus import consensus_indices


def test_the_rate_rises_in_a_line_and_falls_as_torchs_cosine_does():
    stage = StageConfig(learning_rate=0.1, warm_up=0.2, final_rate=0.01)
    rates = [learning_rate_at(step, 20, stage) for step in range(20)]
    assert rates[:4] == pytest.approx([0.025, 0.05, 0.075, 0.1])

    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=16, eta_min=0.01)
    for rate in rates[4:]:
        assert rate == pytest.approx(cosine.get_last_lr()[0])
        optimiser.step()
        cosine.step()


def test_a_scale_moves_the_peak_and_a_single_step_has_it():
    stage = StageConfig(learning_rate=0.1, warm_up=0, final_rate=0.01)
    assert learning_rate_at(0, 10, stage, lr_scale=4) == pytest.approx(0.4)
    assert learning_rate_at(5, 10, stage, lr_scale=4) == pytest.approx(0.205)
    assert learning_rate_at(0, 1, StageConfig(learning_rate=0.1)) == pytest.approx(0.1)


def test_the_focal_loss_is_its_papers_equation():
    logits = 3 * torch.randn(50, 4, generator=torch.manual_seed(0))
    targets = (torch.rand(50, 4) < 0.3).float()
    p = logits.double().sigmoid().numpy()
    positive = -0.25 * (1 - p) ** 2 * np.log(p)
    negative = -0.75 * p**2 * np.log(1 - p)
    wanted = np.where(targets.numpy(), positive, negative).sum(1)
    np.testing.assert_allclose(focal_loss(logits, targets), wanted, rtol=1e-4)


def test_votenets_losses_in_a_worked_example():
    """One unit cube at the origin, in scene 0. Only the first cluster is near it in that scene."""
    clusters = VoteClusters(
        scene=torch.tensor([0, 0, 1, 1]),
        xyz=torch.tensor([[0.2, 0, 0], [0.4, 0, 0], [0.0, 0, 0], [5.0, 0, 0]]),
        features=None,
        boxes=torch.tensor([[0.1, 0, 0, 1, 1, 2]]).repeat(4, 1),
        class_logits=torch.tensor([[0, math.log(3)]]).repeat(4, 1),
        quality_logits=torch.zeros(4),
        votes=torch.tensor([[[0.1, -0.2, 0.3], [9, 9, 9]], [[9, 9, 9], [9, 9, 9]]]),
    )
    targets = DetectionTargets(
        scene=torch.tensor([0]),
        boxes=torch.tensor([[0.0, 0, 0, 1, 1, 1]]),
        classes=torch.tensor([1]),
        object_at=torch.tensor([0, -1, -1, -1]),
    )
    head = VoteNetHead(VoteNetConfig(width=4), DetectionSpec(4, 2, 0.02))
    output = NetworkOutput(None, clusters, num_scenes=2)
    assignment = head.assign(output, targets)
    assert assignment.tolist() == [0, -1, -1, -1]

    losses = {name: loss.item() for name, loss in head.losses(output, targets, assignment).items()}
    two_faces_off_by_10_cm = 2 * 0.1**2 / 2
    two_faces_off_by_50_cm = 2 * 0.15 * (0.5 - 0.075)
    assert losses == pytest.approx(
        {
            "vote": 10 * 0.6,
            "quality": math.log(2) * (0.8 + 3 * 0.2) / 4,
            "class": -math.log(0.75),
            "box": 200 * (two_faces_off_by_10_cm + two_faces_off_by_50_cm) / 6,
        },
        rel=1e-5,
    )


@pytest.mark.parametrize("num_objects", [1, 2, 20])
def test_the_consensus_is_the_caption_most_like_the_others(num_objects):
    texts = ["a bed by the door", "a red chair", "a red chair near the desk", "chair near the desk"]
    captions = [
        [[f"{word}{k}" for word in text.split()] for text in texts] for k in range(num_objects)
    ]
    vocabulary = Vocabulary.from_sentences(tokens for group in captions for tokens in group)
    assert consensus_indices(captions, vocabulary) == [2] * num_objects


@pytest.mark.parametrize("num_objects", [1, 2])
def test_the_consensus_is_the_majority_though_few_objects_share_all_their_words(num_objects):
    rare, usual = ["the", "blue", "bed"], ["a", "red", "chair", "here"]
    vocabulary = Vocabulary.from_sentences([rare, usual])
    assert consensus_indices([[rare, usual, usual]] * num_objects, vocabulary) == [1] * num_objects
