"""3DJCG, and its enhancement and grounding head on either network."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pvcap
from pvcap import PvcapError
from pvcap.labels import SCANREFER18
from pvcap.model import Checkpoint, make_network, save_checkpoint
from pvcap.model.heads.enhancement import FeatureEnhancement
from pvcap.model.heads.grounding.losses import paste_proposals
from pvcap.model.heads.layers import JointConfig
from pvcap.model.inference.detection import detect
from pvcap.model.inputs import prepare_scene
from pvcap.model.losses import compute_losses
from pvcap.model.records import PaddedProposals
from pvcap.scene import Objects, Scene
from pvcap.text import Vocabulary
from pvcap.train.presets import preset

WORDS = ("a", "red", "chair", "by", "the", "bed")


@pytest.fixture(params=["tiny", "tiny-3djcg"])
def model(request):
    torch.manual_seed(0)
    config = preset(request.param).model.updated({"voxel": 0.15, "caption": {"max_tokens": 6}})
    model = make_network(config, SCANREFER18, Vocabulary(WORDS), extra_words=["sofa"])
    model.head.out.bias.data[:19] = 0.5  # so that an untrained head finds things
    return model.eval()


def losses(model, scenes):
    clouds = [prepare_scene(scene, model.config) for scene in scenes]
    queries = [[(row, WORDS) for row in range(len(scene.objects))] for scene in scenes]
    return compute_losses(model.train(), clouds, [[WORDS] * len(own) for own in queries], queries)


def test_many_sentences_share_one_pass_and_get_what_each_would_alone(model, db):
    passes, texts = [], ["A red chair.", "the sofa by the bed, " * 60, "the red zebra"]
    model.backbone.register_forward_hook(lambda *_: passes.append(1))
    together = model.ground(db[0], texts, top=1000, min_score=0, checked=False)
    assert len(passes) == 1 and model.ground(db[0], []) == []
    for text, found in zip(texts, together, strict=True):
        alone = model.ground(db[0], text, top=2, min_score=0, checked=False)
        np.testing.assert_allclose(alone.boxes, found.boxes[:2])
        np.testing.assert_allclose(alone.scores, found.scores[:2], rtol=1e-4)
        assert found.scores.sum() == pytest.approx(1) and (np.diff(found.scores) <= 0).all()
    assert not np.allclose(together[0].scores[:2], together[1].scores[:2])


@pytest.mark.parametrize("text", ["", " . ", "ein Stuhl", "the zebra"])
def test_a_sentence_without_a_known_word_is_refused(model, db, text):
    with pytest.raises(PvcapError, match="knows no word"):
        model.ground(db[0], text, checked=False)


def test_a_checkpoint_gives_the_same_captions_and_groundings(model, db, tmp_path):
    save_checkpoint(Checkpoint(model, "scanrefer", {}), tmp_path / "model.safetensors")
    loaded = pvcap.load(tmp_path, "cpu")
    for ask in (
        lambda m: m.caption(db[0], min_score=0, checked=False),
        lambda m: m.ground(db[0], "a sofa", min_score=0, checked=False),
    ):
        answer = ask(model)
        assert len(answer.boxes) > 0
        np.testing.assert_equal(tuple(ask(loaded)), tuple(answer))


def test_every_weight_learns(model, db):
    config = model.config.updated({"head": {"proposals": 1024}})
    model = make_network(config, SCANREFER18, Vocabulary(WORDS))
    model.head.out.bias.data[:19] = 0.5  # with so many proposals, some lie on objects
    found = losses(model, [db[0], db[1]])
    sum(found.values()).backward()
    assert {"caption", "place", "subject"} < set(found)
    idle = [name for name, w in model.named_parameters() if w.grad is None or not w.grad.any()]
    # A bias that is added to every logit of a softmax has no gradient, but for rounding.
    assert set(idle) <= {
        "grounder.score.6.bias",
        *(f"enhancement.relations.{k}.6.bias" for k in "01"),
    }


def test_one_point_and_no_objects_have_a_finite_loss(model, db):
    point = Scene.unlabelled("point", np.zeros((1, 3), np.float32), None, None)
    for scenes in ([replace(db[0], objects=Objects())], [point, db[0]]):
        sum(losses(model, scenes).values()).backward()
        assert all(w.grad.isfinite().all() for w in model.parameters() if w.grad is not None)
    assert np.isfinite(model.eval().ground(point, "a chair").scores).all()


@pytest.mark.parametrize(
    ("backend", "device"), [("torch", "cpu"), pytest.param("auto", "cuda", marks=pytest.mark.gpu)]
)
def test_back_ends_agree(model, db, backend, device):
    wanted = model.encode(db[0]).features
    model.to(device).backend = backend
    assert (model.encode(db[0]).features.cpu() - wanted).norm() < 0.02 * wanted.norm()
    assert len(model.ground(db[0], "a chair", min_score=0, checked=False).boxes) > 0


def slate(foreground, present=None):
    foreground = torch.tensor(foreground, dtype=torch.bool)
    present = torch.ones_like(foreground) if present is None else torch.tensor(present).bool()
    features = torch.arange(foreground.numel()).view(*foreground.shape, 1).float()
    return PaddedProposals(
        features, torch.rand(*foreground.shape, 6), features, present, foreground
    )


def paste(proposals):
    pasted, is_pasted = paste_proposals(proposals)
    return pasted.features, is_pasted


def test_pasting_fills_the_background_from_the_next_scenes_until_either_runs_out():
    features, pasted = paste(slate([[1, 0, 0, 0, 0], [0, 1, 1, 1, 1], [0, 0, 0, 0, 0]]))
    assert features[..., 0].tolist() == [[0, 6, 7, 8, 9], [0, 6, 7, 8, 9], [0, 6, 7, 8, 9]]
    assert pasted.sum(1).tolist() == [4, 1, 5]
    features, pasted = paste(slate([[1, 0, 0], [0, 0, 0], [0, 1, 0]]))
    assert features[..., 0].tolist() == [[0, 7, 2], [7, 0, 5], [0, 7, 8]]
    assert not paste(slate([[0, 0], [0, 0]]))[1].any() and not paste(slate([[1, 0]]))[1].any()


def test_enhancement_sees_where_the_others_are_but_no_padding():
    torch.manual_seed(0)
    module = FeatureEnhancement(1, ["height"], JointConfig(width=8)).eval()
    given = slate([[1, 1, 1, 0]], present=[[1, 1, 1, 0]])

    def first(moved=slice(0), middle=0.0):
        boxes = given.boxes.clone()
        boxes[0, moved, :3] += 2
        shown = given._replace(boxes=boxes), torch.zeros(1, 4, 1), torch.full((1, 3), middle)
        return module(*shown).features[0, 0]

    torch.testing.assert_close(first(moved=3), first())
    torch.testing.assert_close(first(moved=slice(4), middle=2.0), first())
    assert not torch.allclose(first(moved=1), first())


def test_the_papers_model_gives_1024_seeds_and_256_proposals(db):
    model = make_network(preset("3djcg").model, SCANREFER18, Vocabulary(WORDS)).eval()
    seeds = model.encode(db[0])
    output, _ = detect(model, [prepare_scene(db[0], model.config)])
    assert seeds.features.shape == (1024, 256) and output.enhanced.features.shape == (1, 256, 128)
    assert np.array_equal(seeds.xyz, db[0].xyz[seeds.point_indices])
