"""The model that a run starts from: new, with a pretrained backbone, or from a checkpoint.

A part is a top-level module of the network, such as `captioner`: the start of its weights' names.
"""

from pathlib import Path

import numpy as np
import torch

from pvcap.db import Store
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.glove import read_glove
from pvcap.model import Checkpoint, ModelConfig, Network, make_network
from pvcap.model.heads.layers import WordVectors
from pvcap.runtime.progress import log
from pvcap.text import Vocabulary
from pvcap.train.config import TrainConfig
from pvcap.train.corpora import Corpora, captions_by_object, choose_corpora
from pvcap.train.finetune.classes import with_classes_of
from pvcap.train.pretrained import read_pretrained_backbone

# So many of GloVe's commonest words are read too, so that grounding knows more than it trained on.
_EXTRA_GLOVE_WORDS = 20_000
# A model may have these parts where the one that it starts from does not, or the reverse.
_OPTIONAL_PARTS = ("captioner", "neighbours", "grounder", "enhancement")
# These settings change what the weights mean, so they must agree with the starting model's.
_INPUT_SETTINGS = ("voxel", "inputs", "colours")


def training_sentences(db: Store, corpora: Corpora) -> list[tuple[str, ...]]:
    """The tokens of every sentence of `corpora` about an object in the `train` split of `db`."""
    return [
        caption.tokens
        for row in db.split("train")
        for captions in captions_by_object(db.objects(row), corpora)
        for caption in captions
    ]


def build_model(
    db: Store, config: TrainConfig, corpus: str | None = None, init: Checkpoint | None = None
) -> Network:
    """The network that `train` would start from. It seeds torch with `config.seed`.

    Args:
        db: It gives the classes, and its `train` split the vocabulary.
        config: Its `model`, `seed`, `pretrained` and `glove` are used.
        corpus: Whose sentences give the vocabulary. By default as in `train`.
        init: A checkpoint whose weights are copied. Either language head may be added, dropped
            or replaced by another kind, and the vocabulary may grow. In fine-tuning, so may the
            classes.
    """
    if init is not None and config.pretrained:
        raise PvcapError("Start from --init or from a pretrained backbone, not both.")
    model_config = config.model
    backbone_weights = None
    if config.pretrained:
        model_config, backbone_weights = read_pretrained_backbone(db, config)

    label_set = db.label_set
    if init is not None and config.finetune.enabled:
        init = init._replace(model=with_classes_of(db, init.model))
        label_set = init.model.label_set

    old_words = init.model.vocabulary.words if init else ()
    sentences = training_sentences(db, choose_corpora(db, corpus))
    vocabulary = Vocabulary(
        dict.fromkeys([*old_words, *Vocabulary.from_sentences(sentences).words])
    )
    word_vectors: dict[str, np.ndarray] = {}
    if config.glove is not None:
        model_config, word_vectors = _read_word_vectors(config.glove, model_config, vocabulary)
    elif model_config.joint.fixed_words and (init is None or vocabulary.words != old_words):
        raise PvcapError("The word vectors are fixed, so new words need theirs. Pass --glove.")
    extra_words = []
    if model_config.grounding.enabled:
        known_words = [*(init.model.grounding_vocabulary.words if init else ()), *word_vectors]
        extra_words = [word for word in dict.fromkeys(known_words) if word not in vocabulary]

    torch.manual_seed(config.seed)
    model = make_network(model_config, label_set, vocabulary, extra_words)
    if "multiview" in model_config.inputs:
        model.feature_recipe = db.manifest.features
    if word_vectors:
        _copy_word_vectors(model, word_vectors)
    if backbone_weights is not None:
        model.backbone.load_state_dict(backbone_weights)
    if init is not None:
        _copy_weights(model, init.model)
        model.training_scans = init.model.training_scans
    else:
        is_training = (db.scene_table.split == "train").repeat(db.scene_table.objects)
        boxes = torch.from_numpy(db.object_table.box[is_training])
        classes = torch.from_numpy(db.object_table.category[is_training])
        model.head.fit_to_training_boxes(boxes, classes)
    return model


def _read_word_vectors(
    path: str, config: ModelConfig, vocabulary: Vocabulary
) -> tuple[ModelConfig, dict[str, np.ndarray]]:
    """The settings with fixed word vectors of the file's width, and the vectors."""
    if not config.grounding.enabled and config.caption.kind == "transformer":
        raise PvcapError(
            f"{path}: only 3DJCG's two heads use word vectors, and this model has none"
        )
    vectors = read_glove(Path(path), vocabulary, _EXTRA_GLOVE_WORDS)
    lacking = [word for word in vocabulary.words if word not in vectors]
    if lacking:
        log.info("%s lacks %s: %s.", path, pluralise(len(lacking), "word"), first_few(lacking))
    word_width = len(next(iter(vectors.values())))
    return config.updated({"joint": {"fixed_words": True, "word_width": word_width}}), vectors


def _word_ids(model: Network, words: list[str]) -> list[int]:
    """The id of each of `words`, without the end marker that `encode` adds."""
    return model.grounding_vocabulary.encode(words, len(words) + 1)[:-1]


@torch.no_grad()
def _copy_word_vectors(model: Network, vectors: dict[str, np.ndarray]) -> None:
    """A word that has none keeps its random vector."""
    word_ids = torch.tensor(_word_ids(model, list(vectors)))
    values = torch.from_numpy(np.stack(list(vectors.values())))
    for table in model.modules():
        if isinstance(table, WordVectors):
            is_in_table = (word_ids != Vocabulary.UNKNOWN) & (word_ids < len(table.weight))
            table.weight[word_ids[is_in_table]] = values[is_in_table]


def _copy_weights(model: Network, source: Network) -> None:
    """Copy the weights of `source`, but for a language head that is added, dropped or replaced."""
    weights = source.state_dict()
    replaced = [
        part
        for part, setting in (("captioner", "caption"), ("grounder", "grounding"))
        if getattr(model.config, setting).kind != getattr(source.config, setting).kind
    ]
    weights = {name: value for name, value in weights.items() if _part(name) not in replaced}
    initial = model.state_dict()
    # Move each word's row to its id in the new vocabulary. Padding, unknown and the end stay put.
    special_ids = list(range(Vocabulary.END + 1))
    new_ids = special_ids + _word_ids(model, list(source.grounding_vocabulary.words))
    for name in _per_word_weights(model) & weights.keys():
        if initial[name].shape[1:] == weights[name].shape[1:]:
            rows = torch.tensor(new_ids[: len(weights[name])])
            weights[name] = initial[name].index_copy(0, rows, weights[name].cpu())

    added_or_dropped = [
        part
        for part in _OPTIONAL_PARTS
        if getattr(model, part, None) is None or getattr(source, part, None) is None
    ]
    misfits = []
    for name in initial | weights:
        fits = name in initial and name in weights and initial[name].shape == weights[name].shape
        if not fits and _part(name) not in added_or_dropped + replaced:
            misfits.append(name)
    for setting in _INPUT_SETTINGS:
        if getattr(model.config, setting) != getattr(source.config, setting):
            misfits.append(setting)
    if misfits:
        raise PvcapError(
            "The starting model does not fit these model settings "
            f"({first_few(misfits, 2)}). Without --preset, its own are used."
        )

    new_words = model.vocabulary.words[len(source.vocabulary.words) :]
    if source.vocabulary.words and new_words:
        growth = pluralise(len(new_words), "word")
        log.info("The vocabulary grows by %s: %s.", growth, first_few(new_words))
    model.load_state_dict(weights, strict=False)


def _part(weight_name: str) -> str:
    return weight_name.partition(".")[0]


def _per_word_weights(model: Network) -> set[str]:
    heads = {"captioner": model.captioner, "grounder": model.grounder}
    return {
        f"{part}.{name}"
        for part, head in heads.items()
        if head is not None
        for name in head.per_word_weights
    }
