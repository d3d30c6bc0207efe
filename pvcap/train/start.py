"""The model that a run starts from: new, with a pretrained backbone, or from a checkpoint."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pvcap.db import Store
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.glove import read_glove
from pvcap.model import Checkpoint, ModelConfig, Network, UNetConfig, make_network
from pvcap.model.backbones.pointcept import read_spunet
from pvcap.model.heads import CAGroupHead
from pvcap.model.heads.layers import WordVectors
from pvcap.model.inputs import prepare, voxelise
from pvcap.model.ops.sparse import choose_backend
from pvcap.runtime.progress import log
from pvcap.text import Vocabulary
from pvcap.train.config import TrainConfig
from pvcap.train.leaks import records_of

_HEARD = 20_000  # of GloVe's commonest words, so that grounding knows more than it was trained on
_OPTIONAL = ("captioner.", "grounder.", "enhancement.")
_BY_WORD = ("captioner.embedding.", "captioner.out.", "grounder.embedding.")


def starting_model(
    db: Store, config: TrainConfig, sentences: list[tuple[str, ...]], init: Checkpoint | None
) -> Network:
    if init is not None and config.pretrained:
        raise PvcapError("Start from --init or from a pretrained backbone, not both.")
    settings, backbone = _pretrained(db, config) if config.pretrained else (config.model, None)
    old = init.model if init else None
    words = Vocabulary.from_sentences(sentences).words
    vocabulary = Vocabulary(dict.fromkeys([*(old.vocabulary.words if old else ()), *words]))
    settings, vectors = _word_vectors(config.glove, settings, vocabulary, old)
    known = dict.fromkeys([*(old.understood.words if old else ()), *vectors])
    heard = [word for word in known if word not in vocabulary and settings.grounding.enabled]

    torch.manual_seed(config.seed)
    model = make_network(settings, db.label_set, vocabulary, heard)
    _copy_vectors(model, vectors)
    if backbone is not None:
        model.backbone.load_state_dict(backbone)
    if old is not None:
        _continue(model, old)
    elif isinstance(model.head, CAGroupHead):
        training = (db.scene_table.split == "train").repeat(db.scene_table.objects)
        boxes, classes = db.object_table.box[training], db.object_table.category[training]
        model.head.fit_cells(torch.from_numpy(boxes), torch.from_numpy(classes))
    model.seen = frozenset(records_of(db)).union(old.seen if old else ())
    return model


def _word_vectors(
    path: str | None, settings: ModelConfig, vocabulary: Vocabulary, old: Network | None
) -> tuple[ModelConfig, dict[str, np.ndarray]]:
    if path is None:
        if settings.joint.fixed_words and len(vocabulary) > len(old.vocabulary if old else ()):
            raise PvcapError("The word vectors are fixed, so new words need theirs. Pass --glove.")
        return settings, {}
    if not settings.grounding.enabled and settings.caption.kind != "recurrent":
        raise PvcapError(
            f"{path}: only 3DJCG's two heads use word vectors, and this model has none"
        )
    vectors = read_glove(Path(path), vocabulary, _HEARD)
    if lacking := [word for word in vocabulary.words if word not in vectors]:
        log.info("%s lacks %s: %s.", path, pluralise(len(lacking), "word"), first_few(lacking))
    joint = {"fixed_words": True, "word_width": len(next(iter(vectors.values())))}
    return settings.updated({"joint": joint}), vectors


@torch.no_grad()
def _copy_vectors(model: Network, vectors: dict[str, np.ndarray]) -> None:
    """A word without one keeps its random vector."""
    ids = torch.tensor(model.understood.encode(list(vectors), len(vectors) + 1)[:-1])
    for table in model.modules():
        if vectors and isinstance(table, WordVectors):
            own = (ids != Vocabulary.UNKNOWN) & (ids < len(table.weight))
            table.weight[ids[own]] = torch.from_numpy(np.stack([*vectors.values()]))[own]


def _continue(model: Network, old: Network) -> None:
    """Take `old`'s weights. Either head may come or go, and the vocabulary may have grown."""
    weights, own = old.state_dict(), model.state_dict()
    words = old.understood.words
    ids = [*range(Vocabulary.END + 1), *model.understood.encode(words, len(words) + 1)[:-1]]
    for name in own.keys() & weights.keys():
        if name.startswith(_BY_WORD) and own[name].shape[1:] == weights[name].shape[1:]:
            rows = torch.tensor(ids[: len(weights[name])])
            weights[name] = own[name].index_copy(0, rows, weights[name].cpu())
    shared = [p for p in _OPTIONAL if all(any(n.startswith(p) for n in w) for w in (own, weights))]
    misfits = [
        name
        for name in own | weights
        if (name.startswith(tuple(shared)) or not name.startswith(_OPTIONAL))
        and (name not in own or name not in weights or own[name].shape != weights[name].shape)
    ]
    ours, theirs = model.config, old.config
    misfits += [n for n in ("voxel", "inputs", "colours") if getattr(ours, n) != getattr(theirs, n)]
    if misfits:
        raise PvcapError(
            "The starting model does not fit these model settings "
            f"({first_few(misfits, 2)}). Without --preset, its own are used."
        )
    if old.vocabulary.words and (new := model.vocabulary.words[len(old.vocabulary.words) :]):
        log.info("The vocabulary grows by %s: %s.", pluralise(len(new), "word"), first_few(new))
    model.load_state_dict(weights, strict=False)


def _pretrained(db: Store, config: TrainConfig) -> tuple[ModelConfig, dict[str, Tensor]]:
    if not isinstance(base := config.model.backbone, UNetConfig):
        raise PvcapError(
            f"Only SparseUNet takes pretrained weights, and this backbone is {base.kind}."
        )
    backbone, weights = read_spunet(Path(str(config.pretrained)), config.model.channels, base)
    settings = config.model.updated({"backbone": backbone.model_dump()})
    colours = config.pretrained_colours or min(
        ("signed", "unit"),
        key=lambda name: _misfit(db, settings.updated({"colours": name}), weights),
    )
    log.info(
        "The backbone is %s, of widths %s, with colours from %s to 1.",
        config.pretrained,
        ", ".join(map(str, backbone.widths)),
        -1 if colours == "signed" else 0,
    )
    return settings.updated({"colours": colours}), weights


def _misfit(db: Store, settings: ModelConfig, weights: dict[str, Tensor]) -> float:
    """How far the stem's mean output on a few scans is from the one that its norm remembers.

    Pointcept's colours ran from -1 until its version 1.6, and a checkpoint does not say which.
    """
    assert isinstance(settings.backbone, UNetConfig)
    clouds = [prepare(db[row], settings) for row in db.split("train")[:4]]
    grid, x, _ = voxelise(clouds, choose_backend("auto", torch.device("cpu")))
    mean = grid.backend.submanifold(
        x, weights["stem.weight"], grid, settings.backbone.stem_kernel
    ).mean(0)
    apart = (mean - weights["stem_norm.running_mean"]).square() / (
        weights["stem_norm.running_var"] + 1e-3
    )
    return apart.mean().item()
