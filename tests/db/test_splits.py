import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap import PvcapError
from pvcap.db.splits import assign_splits

scans = st.builds("scene{:04d}_{:02d}".format, st.integers(0, 7), st.integers(0, 2))


@given(
    st.sets(scans, min_size=1),
    st.dictionaries(scans, st.sampled_from(["train", "val"])),
    st.booleans(),
)
def test_no_room_is_on_both_sides(present, known, train_listed):
    splits, notes = assign_splits(dict.fromkeys(present, True), known, 0.2, train_listed)
    train, val = (
        {scan[:9] for scan in splits if splits[scan] == side} for side in ("train", "val")
    )
    assert not train & val
    assert val or len(train) <= 1
    assert all(splits[scan] == "val" for scan in present if known.get(scan) == "val")
    assert notes or all(splits[scan] == known.get(scan, "train") for scan in present)


def test_caption_files_tell_the_split_where_no_list_does(own_rooms, build):
    for path in own_rooms.glob("scannetv2_*.txt"):
        path.unlink()
    assert build(own_rooms).split("val") == [4, 9]
    only_training = own_rooms / "ScanRefer_filtered_train.json"
    assert build(own_rooms, captions=only_training).split("val") == [4, 9]


def test_scans_that_a_training_list_omits_are_not_trained_on(own_rooms, build):
    for path in own_rooms.glob("*.json"):
        path.unlink()
    (own_rooms / "scannetv2_train.txt").write_text("scene0000_00\nscene0001_00\nscene0050_00\n")
    db = build(own_rooms)
    assert (db.split("train"), db.split("val")) == ([0, 1], [4, 9])
    assert "Listed but not here: 1 scan (scene0050_00)." in db.manifest.notes
    (own_rooms / "scannetv2_val.txt").unlink()
    assert build(own_rooms).split("val") == list(range(2, 10))


def test_without_known_splits_rooms_are_held_out_and_the_build_says_so(own_rooms, build):
    for path in [*own_rooms.glob("scannetv2_*.txt"), *own_rooms.glob("*.json")]:
        path.unlink()
    db = build(own_rooms)
    assert len(db.split("val")) == 2
    assert "2 whole rooms" in " ".join(db.manifest.notes)
    assert build(own_rooms, hold_out=0).split("val") == []


def test_lists_that_disagree_are_refused(own_rooms, build):
    (own_rooms / "scannetv2_val.txt").write_text("scene0000_00\n")
    with pytest.raises(PvcapError, match="scene0000_00 is listed in both"):
        build(own_rooms)
