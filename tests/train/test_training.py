import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from pvcap import PvcapError
from pvcap.augment import Mixer
from pvcap.db import build_database, open_store, verify
from pvcap.graph import SceneGraph
from pvcap.metrics import match_boxes
from pvcap.model import Checkpoint, load_checkpoint
from pvcap.model.inputs import prepare_scene
from pvcap.synth import subject_of
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import tiny
from pvcap.train.pseudocap.label import label_frames
from pvcap.train.pseudocap.teacher import Teacher, TeacherConfig
from pvcap.train.run import train
from pvcap.train.samples import StoredFrames, TrainingSamples
from pvcap.train.scst import CiderReward

QUICK = tiny().updated({"model": {"voxel": 0.1}, "teacher": {"min_confidence": 0}})
STILL = {"mirror": 0, "quarter_turns": False, "yaw": 0, "scale": 0}
NARROW_CAGROUP = {"kind": "cagroup", "width": 16, "group_kernel": 3, "wide_kernel": 3}


def memorise(db, folder, device, head):
    changes = {"batch_size": 1, "augment": STILL, "mle": {"epochs": 250}, "model": {"head": head}}
    return train(db, QUICK.updated(changes), folder, stages=["mle"], device=device)


@pytest.fixture(scope="module")
def run(one_room, tmp_path_factory):
    return memorise(one_room, tmp_path_factory.mktemp("run"), "cpu", {})


def assert_learned(run):
    assert run.evaluation.split == "train"
    assert run.evaluation.scores["map@0.25"] > 70
    [said], [truth] = run.evaluation.predictions, run.evaluation.truths
    matches = match_boxes(said.boxes, truth.boxes, 0.25)
    pairs = [pair for pair in zip(matches, truth.names, strict=True) if pair[0] >= 0]
    assert np.mean([subject_of(said.captions[row])[0] == name for row, name in pairs]) > 0.7


def test_the_flat_head_learns_a_room_with_fewer_scans_than_a_batch(run, one_room, tmp_path):
    assert_learned(run)
    few = train(one_room, QUICK.updated({"batch_size": 3}), tmp_path, max_steps=1, device="cpu")
    assert few.folder.weights("pseudocap").exists()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_cagroup_learns_a_room(one_room, tmp_path, device):
    assert_learned(memorise(one_room, tmp_path, device, NARROW_CAGROUP))


def test_the_checkpoint_alone_gives_the_runs_scores(run, one_room):
    again = evaluate(load_checkpoint(run.folder.path, "cpu").model, one_room, "train")
    assert again.as_json() == json.loads(run.folder.metrics.read_text())


def test_a_seed_gives_the_same_weights_with_any_number_of_workers(db, tmp_path):
    def weights(name, **changes):
        done = train(db, QUICK.updated(changes), tmp_path / name, max_steps=2, device="cpu")
        return done.folder.model.read_bytes()

    assert weights("a") == weights("b", workers=2) != weights("c", seed=1)


def test_samples_are_training_scans_or_pseudo_frames_at_the_set_rate(db):
    config = QUICK.updated({"augment": STILL, "pseudocap": {"probability": 0.25}})
    sizes = {len(db[row].xyz) for row in db.split("train")}
    first_epoch = TrainingSamples(db, config, ("scanrefer",), "mle", 8)
    assert {len(first_epoch[i].scene.cells) for i in range(8)} == sizes
    mixed = TrainingSamples(db, config, ("scanrefer",), "pseudocap", 200, Mixer(db).frame)
    samples = [mixed[i] for i in range(200)]
    assert 35 < sum(sample.is_pseudo for sample in samples) < 65
    assert all(any(sample.captions) != sample.is_pseudo for sample in samples)


def test_the_teacher_matches_known_boxes_and_drops_what_it_is_unsure_of(run, one_room):
    model, scene = load_checkpoint(run.folder.model, "cpu").model, one_room[0]
    cloud = prepare_scene(scene, model.config)
    [everything] = Teacher(model, TeacherConfig(min_confidence=0)).label(
        [cloud], [scene.objects.names]
    )
    named = [
        subject_of(" ".join(t))[0] == scene.objects.names[r] for r, (t, _) in everything.items()
    ]
    assert np.mean(named) > 0.7

    middle = np.median([confidence for _, confidence in everything.values()])
    strict = Teacher(model, TeacherConfig(min_confidence=middle))
    assert strict.label([cloud], [scene.objects.names]) == [
        {r: said for r, said in everything.items() if said[1] >= middle}
    ]
    assert strict.outcomes["unsure"] > 0 and strict.outcomes.total() == len(scene.objects)


def test_a_checked_teacher_says_nothing_that_the_frame_rules_out(run, one_room):
    model, frames = load_checkpoint(run.folder.model, "cpu").model, Mixer(one_room).frame
    scenes = [frames(index) for index in range(72)]  # few sentences can be mended
    clouds, names = (
        [prepare_scene(s, model.config) for s in scenes],
        [s.objects.names for s in scenes],
    )

    def faults(**settings):
        teacher = Teacher(model, TeacherConfig(min_confidence=0, **settings))
        found = [
            SceneGraph(own, cloud.boxes.numpy(), complete=True).objection(said.tokens, row)
            for own, cloud, kept in zip(names, clouds, teacher.label(clouds, names), strict=True)
            for row, said in kept.items()
        ]
        assert teacher.outcomes.total() == sum(map(len, names))
        return sum(map(bool, found)), teacher.outcomes

    (wrong, plain), (none, checked) = faults(), faults(check=True, known_boxes=True, beams=5)
    assert wrong > 0 == none and checked["undetected"] < plain["undetected"]
    assert f"captioned {checked['kept']} of {checked.total()}" in str(checked)
    none, mended = faults(check=True, mend=True, known_boxes=True)
    assert none == 0 < mended["mended"]
    none, drawn = faults(check=True, mend=True, known_boxes=True, draws=8)
    assert (
        none == 0 < drawn["kept"]
        and drawn == faults(check=True, mend=True, known_boxes=True, draws=8)[1]
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_stored_path_needs_no_teacher_in_training(run, one_room, tmp_path, monkeypatch, device):
    frames = Mixer(one_room).write(tmp_path / "frames.zarr", 20)
    outcomes = label_frames(run.folder.model, frames, device=device)
    labelled = open_store(frames.path)
    assert verify(frames.path) == [] and labelled.fingerprint == frames.fingerprint
    assert (
        sum(len(own) for frame in labelled for own in frame.objects.captions)
        == outcomes["kept"] + outcomes["mended"]
        > 0
    )
    stream = StoredFrames(labelled, seed=0)
    assert sorted(stream(i).name for i in range(20, 40)) == labelled.names

    monkeypatch.delattr(Teacher, "draft")
    assert any("caption" in step for step in pseudo_only(run, one_room, tmp_path, labelled, device))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_live_teacher_supervises_fresh_frames_and_stays_frozen(
    run, one_room, tmp_path, monkeypatch, device
):
    seen, draft = [], Teacher.draft

    def watched(self, frames):
        seen.append(self.model.backbone.stem.weight.cpu().clone())
        return draft(self, frames)

    monkeypatch.setattr(Teacher, "draft", watched)
    assert any("caption" in step for step in pseudo_only(run, one_room, tmp_path, None, device))
    assert len(seen) == 4 and all(torch.equal(w, run.model.backbone.stem.weight) for w in seen)


def pseudo_only(run, db, folder, frames, device):
    """The losses of a few steps on pseudo frames alone."""
    config = QUICK.updated({"pseudocap": {"probability": 1, "epochs": 8}})
    init = load_checkpoint(run.folder.model, "cpu")
    done = train(
        db, config, folder / "run", stages=["pseudocap"], frames=frames, init=init, device=device
    )
    assert not torch.equal(done.model.backbone.stem.weight.cpu(), init.model.backbone.stem.weight)
    return json.loads(done.folder.record("pseudocap").read_text())["losses"]


def test_without_captions_the_detector_trains_alone_and_can_learn_words_later(
    own_rooms, build, db, tmp_path, caplog
):
    for path in own_rooms.glob("*.json"):
        path.unlink()
    with caplog.at_level("INFO", "pvcap"):
        detector = train(build(own_rooms), QUICK, tmp_path / "a", max_steps=1, device="cpu")
    assert "only the detector" in caplog.text
    assert sorted(detector.evaluation.scores) == ["ar@0.25", "ar@0.5", "map@0.25", "map@0.5"]
    with pytest.raises(PvcapError, match="no caption head"):
        label_frames(detector.folder.model, Mixer(db).write(tmp_path / "frames.zarr", 1))
    init = Checkpoint(detector.model, None, {})
    later = train(db, QUICK, tmp_path / "b", stages=["mle"], init=init, max_steps=1, device="cpu")
    assert "cider@0.5" in later.evaluation.scores


def test_mistakes_are_refused_before_any_training(run, db, one_room, tmp_path):
    foreign = Mixer(one_room).write(tmp_path / "frames.zarr", 1)
    init = load_checkpoint(run.folder.model, "cpu")
    wider = QUICK.updated({"model": {"head": {"width": 32}}})
    for config, options, message in [
        (QUICK, {"frames": foreign}, "was not mixed from"),
        (QUICK, {"stages": ["pseudocap"]}, "--init"),
        (QUICK, {"stages": ["pseudocap", "mle"]}, "in that order"),
        (QUICK, {"corpus": "nr3d"}, "no corpus"),
        (wider, {"init": init}, "does not fit"),
    ]:
        with pytest.raises(PvcapError, match=message):
            train(db, config, tmp_path / "run", **options)
    with pytest.raises(PvcapError, match="exists already"):
        train(db, QUICK, run.folder.path)
    other = train(db, QUICK, tmp_path / "other", stages="mle", max_steps=1, device="cpu")
    with pytest.raises(PvcapError, match="holds another run"):
        train(db, QUICK, other.folder.path, stages="pseudocap", init=init)


def test_a_model_is_never_scored_on_rooms_that_it_learned(db, own_rooms, build, tmp_path):
    done = train(db, QUICK, tmp_path / "a", stages="mle", max_steps=1, device="cpu")
    (own_rooms / "scannetv2_train.txt").write_text("scene0001_00")
    (own_rooms / "scannetv2_val.txt").write_text("scene0000_00")
    resplit, init = build(own_rooms), load_checkpoint(done.folder.model, "cpu")
    with pytest.raises(PvcapError, match="trained on: scene0000"):
        evaluate(init.model, resplit)
    with pytest.raises(PvcapError, match="trained on: scene0000"):
        train(resplit, QUICK, tmp_path / "b", init=init)


def test_mixing_again_never_loses_a_teachers_captions(run, one_room, tmp_path):
    frames = Mixer(one_room).write(tmp_path / "frames.zarr", 2)
    kept = label_frames(run.folder.model, frames, settings=["mend=false"], device="cpu")["kept"]
    assert Mixer(one_room).write(frames.path, 2).manifest.corpora == {"teacher": kept}
    with pytest.raises(PvcapError, match="a teacher has labelled"):
        Mixer(one_room).write(frames.path, 3)


def test_a_loss_that_is_not_finite_stops_the_run(db, tmp_path):
    with pytest.raises(PvcapError, match="not finite"):
        train(db, QUICK.updated({"mle": {"learning_rate": 1e30}}), tmp_path, device="cpu")


def test_scst_changes_only_the_caption_head_and_raises_its_reward(run, one_room, tmp_path):
    changes = {"augment": STILL, "batch_size": 1, "scst": {"epochs": 40}}
    init = load_checkpoint(run.folder.model, "cpu")
    done = train(one_room, QUICK.updated(changes), tmp_path, stages="scst", init=init, device="cpu")
    before, after = init.model.state_dict(), done.model.state_dict()
    assert {n.split(".")[0] for n in before if not before[n].equal(after[n])} == {"captioner"}
    rewards = [s["reward"] for s in json.loads(done.folder.record("scst").read_text())["losses"]]
    assert sum(rewards[-10:]) > sum(rewards[:10])


def test_the_reward_counts_the_end_so_a_broken_one_does_not_pay(run, one_room):
    vocabulary, objects = run.model.vocabulary, one_room.objects(0)
    rewards = CiderReward(one_room, "scanrefer", vocabulary)
    by_length = sorted((row.tokens for row in objects.caption_rows()[0]), key=len)
    whole = by_length[len(by_length) // 2]  # CIDEr-D also pays for a usual length
    ended = torch.tensor([[vocabulary.encode(whole, 99)]])
    cut = torch.tensor([[vocabulary.encode(whole[:-2], 99)]])
    row = [rewards.row_of_object[objects.source[0]]]
    assert rewards(ended[..., :-1], row) != rewards(ended, row) > rewards(cut, row)
    assert rewards(cut, row) < rewards(cut[..., :-1], row)  # the same words, but for the end


def test_a_sample_without_colour_is_grey_and_asks_for_no_colour(db):
    config = QUICK.updated({"hide_colour": 1, "hide_normals": 1, "augment": STILL})
    sample = TrainingSamples(db, config, ("scanrefer",), "mle", 1)[0]
    scene = replace(db.read(sample.sources[0][0], ordered=False), rgb=None, normal=None)
    torch.testing.assert_close(sample.scene.features, prepare_scene(scene, config.model).features)
    assert sum(map(bool, sample.captions)) > len(sample.captions) / 2
    assert all(subject_of(" ".join(tokens))[1] is None for tokens in sample.captions if tokens)


def test_multiview_features_are_an_input_like_any_other(db, tmp_path):
    model = {"inputs": ["multiview", "height"], "multiview_channels": 3}
    config = QUICK.updated({"model": model | {"caption": {"colour_shortcut": False}}})
    with pytest.raises(PvcapError, match="no multiview features"):
        train(db, config, tmp_path / "run")
    scenes = (replace(scene, extras={"multiview": scene.normal}) for scene in db)
    seen = build_database(scenes, tmp_path / "db.zarr")
    model = train(seen, config, tmp_path / "run", max_steps=1, device="cpu").model
    other = replace(seen[0], extras={"multiview": -db[0].normal})
    assert not torch.equal(model.encode(seen[0]).features, model.encode(other).features)
    with pytest.raises(PvcapError, match="needs the extra multiview"):
        model.caption(db[0])
