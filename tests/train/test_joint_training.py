"""3DJCG's schedule, word vectors and fine-tuning; and that both networks learn to ground."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from pvcap import PvcapError
from pvcap.db import build_database
from pvcap.io.captions.glove import read_glove
from pvcap.model import load_checkpoint
from pvcap.text.erasing import ERASED, ErasingConfig, erased
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.samples import TrainingSamples, epoch_items

STILL = {"mirror": 0, "quarter_turns": False, "yaw": 0, "scale": 0}
WHOLE = {"erasing": {"words": 0, "subject": 0, "reorder": 0}, "hide_colour": 0, "augment": STILL}
JCG = preset("tiny-3djcg").updated({"batch_size": 2, "model": {"caption": {"max_tokens": 20}}})
GLOVE = "the 1 2 3\nchair 4 5 6\nSofa 0 0 0\nsettee 7 8 9\n. . . 1 1 1\n. 2 2 2\nseat 3 3 3\n"


def steps(run, stage="mle"):
    return json.loads(run.folder.record(stage).read_text())["losses"]


@pytest.mark.parametrize("name", ["tiny", "tiny-3djcg"])
def test_one_model_learns_both_tasks_in_a_room(name, learned, one_room):
    scores = evaluate(learned(name).model, one_room, "train", checked=False).scores
    assert scores["acc@0.25"] > 55 and scores["cider@0.25"] > 100


def test_3djcg_trains_on_multiview_features(db, tmp_path):
    scenes = (replace(scene, extras={"multiview": scene.rgb / np.float32(255)}) for scene in db)
    seen = build_database(scenes, tmp_path / "db.zarr")
    model = {"inputs": ["multiview", "normal", "height"], "multiview_channels": 3}
    run = train(seen, JCG.updated({"model": model}), tmp_path / "run", max_steps=2, device="cpu")
    assert {"caption", "place"} <= set(steps(run)[-1])
    with pytest.raises(PvcapError, match="needs the extra multiview"):
        run.model.caption(db[0])


def test_an_epoch_of_sentences_has_each_once_for_both_heads(db):
    config = preset("3djcg").updated(WHOLE)
    size = len(epoch_items(db, config, "mle", ("scanrefer",)))
    samples = list(
        map(TrainingSamples(db, config, ("scanrefer",), "mle", size).__getitem__, range(size))
    )
    got = Counter((s.sources[row], tokens) for s in samples for row, tokens in s.queries)
    tables = (db.objects(row).caption_table for row in db.split("train"))
    assert got == Counter(((c.scene, c.object_id), c.tokens) for own in tables for c in own)
    assert max(len(sample.queries) for sample in samples) == 8
    assert all((r, t) in s.queries for s in samples for r, t in enumerate(s.captions) if t)


def test_erasing_takes_the_first_mention_of_the_subject_and_moves_the_first_sentence():
    tokens, random = "the desk chair . a chair is near".split(), np.random.default_rng(0)  # noqa: SIM905
    config = ErasingConfig(words=0, subject=1, reorder=1)
    wanted = ("a", "chair", "is", "near", "the", "desk", ERASED, ".")
    assert erased(tokens, ["Office Chair", "others"], config, random) == wanted
    assert 10 < erased(["a"] * 100, [], ErasingConfig(), random).count(ERASED) <= 20


def test_captions_start_late_and_every_stage_trains_3djcg(db, tmp_path):
    config = JCG.updated({"pseudocap": {"probability": 0.5}, "teacher": {"min_confidence": 0}})
    run = train(db, config, tmp_path, stages="mle,pseudocap,scst", max_steps=4, device="cpu")
    assert ["caption" in step for step in steps(run)] == [False, False, True, True]
    assert any("teacher_kept" in step for step in steps(run, "pseudocap"))
    assert any("reward" in step for step in steps(run, "scst"))


@pytest.mark.parametrize("name", ["tiny", "tiny-3djcg"])
@pytest.mark.parametrize(
    ("change", "tasks"),
    [
        ("model.grounding.enabled=false", {"cider@0.5"}),
        ("model.caption.enabled=false", {"acc@0.5"}),
        ("model.joint.layers=0", {"cider@0.5", "acc@0.5"}),
    ],
)
def test_the_ablations(db, tmp_path, name, change, tasks):
    config = preset(name).overridden(
        None, [change, "model.voxel=0.2", "model.caption.max_tokens=4"]
    )
    run = train(db, config, tmp_path, max_steps=1, device="cpu")
    assert {"cider@0.5", "acc@0.5"} & set(json.loads(run.folder.metrics.read_text())) == tasks


@pytest.mark.parametrize(
    "text", [GLOVE, "\ufeff7 3\r\n" + GLOVE.replace("\n", " \r\n\r\n").replace(" 4", "\t4")]
)
def test_glove_gives_the_wanted_words_and_the_commonest(tmp_path, text):
    (tmp_path / "glove.txt").write_text(text)
    found = read_glove(tmp_path / "glove.txt", {".", "bed"}, 3)
    assert {word: own[0] for word, own in found.items()} == {
        "the": 1,
        "chair": 4,
        "settee": 7,
        ".": 2,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("the 1 2\nbed 1\n", "line 2"),
        ("the 1 nan\n", "not finite"),
        ("", "for none"),
        ("the 1,5", "line 1"),
    ],
)
def test_a_bad_glove_file_is_named(tmp_path, text, cause):
    (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(PvcapError, match=f"glove.txt.*{cause}"):
        read_glove(tmp_path / "glove.txt", {"the", "bed"}, 0)


@pytest.fixture
def nr3d(db, rooms, build, tmp_path):
    row = f"scene0000_00,{db.objects(0).ids[0]},pick the wobbly seat\n"
    (tmp_path / "nr3d.csv").write_text("scan_id,target_id,utterance\n" + row)
    return build(rooms, captions=[tmp_path / "nr3d.csv"])


def vector(model, head, word):
    return (
        getattr(model, head)
        .embedding.weight[model.grounding_vocabulary.encode([word], 2)[0]]
        .tolist()
    )


def test_fixed_vectors_survive_training_and_a_growing_vocabulary(db, nr3d, tmp_path):
    (glove := tmp_path / "glove.txt").write_text(GLOVE)
    train(db, JCG.updated({"glove": str(glove)}), tmp_path / "a", max_steps=2, device="cpu")
    init = load_checkpoint(tmp_path / "a", "cpu")
    assert "settee" not in init.model.vocabulary
    assert len(init.model.ground(db[0], "settee", min_score=0, checked=False).boxes)
    config = JCG.updated({"model": init.model.config.model_dump()})
    with pytest.raises(PvcapError, match="Pass --glove"):
        train(nr3d, config, tmp_path / "b", init=init)
    config = config.updated({"glove": str(glove)})
    model = train(nr3d, config, tmp_path / "b", init=init, max_steps=1, device="cpu").model
    assert vector(model, "captioner", "chair") == vector(model, "grounder", "chair") == [4, 5, 6]
    assert vector(model, "captioner", "seat") == [3, 3, 3]
    assert vector(model, "grounder", "settee") == [7, 8, 9]


@pytest.mark.parametrize("name", ["tiny", "tiny-3djcg"])
def test_fine_tuning_keeps_what_was_learned_of_each_word(db, nr3d, tmp_path, name):
    config = preset(name).updated({"model": {"voxel": 0.2, "caption": {"max_tokens": 4}}})
    train(db, config, tmp_path / "a", stages="mle", max_steps=1, device="cpu")
    init = load_checkpoint(tmp_path / "a", "cpu")
    changes = {"model": {"grounding": {"enabled": False}}, "mle": {"learning_rate": 1e-12}}
    options = {"stages": "mle", "init": init, "max_steps": 1, "device": "cpu"}
    train(nr3d, config.updated(changes), tmp_path / "b", **options)
    tuned, corpus, _ = load_checkpoint(tmp_path / "b", "cpu")
    assert corpus == "nr3d" and tuned.grounder is None
    assert tuned.vocabulary.words == (*init.model.vocabulary.words, "pick", "seat", "wobbly")
    after = tuned.captioner.state_dict()
    for key, before in init.model.captioner.state_dict().items():
        torch.testing.assert_close(after[key][: len(before)], before)


def test_several_corpora_are_learned_at_once_and_the_first_is_scored(nr3d, rooms, build, tmp_path):
    files = [tmp_path / "nr3d.csv", *rooms.rglob("ScanRefer_filtered_*.json")]
    both = build(rooms, captions=files)
    config = preset("tiny").updated(WHOLE).updated({"model": {"voxel": 0.2}, "sentences": 10_000})
    options = {"stages": "mle", "max_steps": 1, "device": "cpu"}
    run = train(both, config, tmp_path / "run", corpus="scanrefer, nr3d", **options)
    assert run.evaluation.corpus == "scanrefer" and "wobbly" in run.model.vocabulary
    for corpora, has_nr3d in ((("scanrefer", "nr3d"), True), (("scanrefer",), False)):
        samples = TrainingSamples(both, config, corpora, "mle", 8)
        words = {word for k in range(8) for _, tokens in samples[k].queries for word in tokens}
        assert "this" in words and ("wobbly" in words) == has_nr3d


def test_new_language_heads_learn_on_a_frozen_detector(db, tmp_path):
    papers = {"voxel": 0.2, "caption": {"neighbours": 0}, "grounding": {"kind": "attention"}}
    options = {"stages": "mle", "max_steps": 2, "device": "cpu"}
    train(db, preset("tiny").updated({"model": papers}), tmp_path / "a", **options)
    init = load_checkpoint(tmp_path / "a", "cpu")
    config = preset("tiny").updated({"model": {"voxel": 0.2}, "detector_rate": 0})
    after = train(db, config, tmp_path / "b", init=init, **options).model.state_dict()
    before = init.model.state_dict()
    unchanged = {n.split(".")[0] for n in before if n in after and before[n].equal(after[n])}
    changed = {n.split(".")[0] for n in after if n not in before or not before[n].equal(after[n])}
    assert {"backbone", "head"} <= unchanged - changed and {"captioner", "grounder"} <= changed


def test_a_pretrained_text_encoder_reads_any_word_and_stays_out_of_the_checkpoint(db, tmp_path):
    encoder = {"grounding": {"text_encoder": "sentence-transformers/all-MiniLM-L6-v2"}}
    config = preset("tiny").updated({"model": encoder | {"voxel": 0.2}})
    try:
        run = train(db, config, tmp_path, stages="mle", max_steps=2, device="cpu")
    except PvcapError as error:
        if "Cannot load the text encoder" not in str(error):
            raise
        pytest.skip(str(error))
    assert run.folder.model.stat().st_size < 10e6
    texts = ["the wobbly settee", "the porcelain lavatory"]
    options = {"min_score": 0, "checked": False}
    first, second = load_checkpoint(tmp_path, "cpu").model.ground(db[0], texts, **options)
    assert first.unknown_words == () and not np.allclose(first.scores, second.scores)
    np.testing.assert_allclose(
        first.scores, run.model.ground(db[0], texts[0], **options).scores, rtol=1e-4
    )
