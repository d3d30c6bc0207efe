"""Adding classes to a trained network."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from pvcap.model.checkpoint import make_network
from pvcap.model.network import Network

_LOGIT_HANDICAP = 2.0  # how far a new class's logit starts below its template's


def add_classes(model: Network, names: Sequence[str], template: str) -> Network:
    """Make a copy of a network, on the CPU, that has further classes after its own.

    Along an axis of a weight that grows, the classes' entries must come first.

    Args:
        model: The trained network.
        names: The new classes.
        template: One of its classes. Each new one starts as a fainter copy of that.
    """
    old = model.label_set
    num_old = len(old.classes)
    label_set = replace(
        old,
        name=f"{old.name.partition('+')[0]}+own",
        classes=(*old.classes, *names),
        class_of_label=(*old.class_of_label, *range(num_old, num_old + len(names))),
        labels=(*old.labels, *names),
    )
    extra_words = model.grounding_vocabulary.words[len(model.vocabulary.words) :]
    grown = make_network(model.config, label_set, model.vocabulary, extra_words)
    grown.training_scans = model.training_scans
    grown.feature_recipe = model.feature_recipe

    template_indices = [old.classes.index(template)] * len(names)
    weights = model.state_dict()
    for name, grown_weight in grown.state_dict().items():
        for axis, size in enumerate(weights[name].shape):
            if size != grown_weight.shape[axis]:
                sources = torch.tensor([*range(num_old), *template_indices, *range(num_old, size)])
                weights[name] = weights[name].cpu().index_select(axis, sources)
                if name.endswith("bias"):
                    weights[name][num_old : len(label_set.classes)] -= _LOGIT_HANDICAP
    grown.load_state_dict(weights)
    return grown.eval()
