"""A stage's optimisers, and its learning-rate schedule."""

import math
from collections import defaultdict

import torch
from torch.optim import Optimizer

from pvcap.model import Network
from pvcap.model.devices import autocast_type
from pvcap.train.config import StageConfig, TrainConfig
from pvcap.train.muon import Muon


def learning_rate_at(step: int, num_steps: int, stage: StageConfig, lr_scale: float = 1) -> float:
    """A linear rise and a cosine fall. Unlike torch's own, it takes any number of steps.

    Args:
        step: From 0.
        num_steps: The stage's length.
        stage: Its peak rate, its warm-up and its final rate.
        lr_scale: Multiplies the peak, for one part of the network.
    """
    warm_up_steps = math.ceil(stage.warm_up * num_steps)
    peak = stage.learning_rate * lr_scale
    if step < warm_up_steps:
        return peak * (step + 1) / warm_up_steps
    angle = math.pi * (step - warm_up_steps) / max(num_steps - warm_up_steps, 1)
    final = min(stage.final_rate, peak)
    return final + (peak - final) * ((1 + math.cos(angle)) / 2)


def make_optimisers(
    model: Network, config: TrainConfig
) -> tuple[dict[str, Optimizer], dict[str, list[float]]]:
    """The optimisers that `config` asks for, over the weights of `model` that need gradients.

    Returns:
        The optimisers, by their keys in a saved state; and by the same keys, what multiplies the
        learning rate of each of their parameter groups.
    """
    head_rate = config.finetune.head_rate if config.finetune.enabled else 1
    lr_scale_of_part = {
        "backbone": config.detector_rate,
        "head": config.detector_rate * head_rate,
        "enhancement": config.grounding_rate,
        "grounder": config.grounding_rate,
    }
    adam_weights = defaultdict(list)  # by learning-rate scale and weight decay
    muon_weights = []
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        part = name.partition(".")[0]
        is_matrix = weight.ndim > 1
        if config.optimiser == "muon" and part == "backbone" and is_matrix:
            muon_weights.append(weight)
        else:
            weight_decay = config.weight_decay if is_matrix else 0.0
            adam_weights[lr_scale_of_part.get(part, 1), weight_decay].append(weight)

    adam_groups = [
        {"params": weights, "weight_decay": weight_decay}
        for (_, weight_decay), weights in adam_weights.items()
    ]
    optimisers: dict[str, Optimizer] = {
        "optimiser": torch.optim.AdamW(adam_groups, betas=(0.9, 0.99), fused=True)
    }
    lr_scales = {"optimiser": [lr_scale for lr_scale, _ in adam_weights]}
    if muon_weights:
        group = {"params": muon_weights, "weight_decay": config.weight_decay}
        dtype = autocast_type(config.precision, muon_weights[0].device) or torch.float32
        optimisers["muon"] = Muon([group], dtype)
        lr_scales["muon"] = [config.detector_rate]
    return optimisers, lr_scales
