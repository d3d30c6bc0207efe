"""`counts` with objects' own names beside the names of classes."""

import json
from collections import Counter

import pytest

from pvcap import PvcapError
from pvcap.adapters import pointcept
from pvcap.augment import Mixer
from pvcap.db import open_store, summarise


@pytest.fixture(scope="module")
def name(db):
    """The commonest own name among the training objects of the class `others`."""
    names = [
        name
        for row in db.split("train")
        for name, class_ in zip(db.objects(row).names, db.objects(row).classes, strict=True)
        if db.label_set.classes[class_] == "others" and " " in name
    ]
    return Counter(names).most_common(1)[0][0]


@pytest.mark.parametrize("mode", ["paper", "plausible"])
def test_a_frame_gets_the_named_objects_and_counts_the_rest_by_class(db, name, mode, tmp_path):
    counts = {name.title().replace(" ", "_"): 40, "Table": 1}
    frames = Mixer(db, {"mode": mode, "counts": counts}).write(tmp_path / "frames.zarr", 4)
    table = frames.object_table
    is_table = table.category == db.label_set.classes.index("table")
    assert set(table.name[~is_table]) == {name} and is_table.any()
    assert set(table.source_scan) <= {db.names[row] for row in db.split("train")}
    assert len(set(table.source_row[~is_table])) > 1
    summary = summarise(frames)
    assert Counter(summary["placed"]) + Counter(summary["rejected"]) == {"others": 160, "table": 4}


def test_a_name_that_is_also_a_class_means_the_whole_class(db):
    mixer = Mixer(db, {"counts": {"table": 5}})
    assert len({name for index in range(20) for name in mixer.frame(index).objects.names}) > 1


def test_the_program_and_the_adapters_take_names(db, name, shell):
    assert json.loads(shell(f"pvcap-db info {db.path} --json").stdout)["names"][name] > 1
    shell(f"""pvcap-mix build {db.path} -n 2 -o frames.zarr --set 'counts={{"{name}"=3}}'""")
    assert set(open_store("frames.zarr").object_table.name) == {name}

    scene = db[0]
    sample = {"coord": scene.xyz, "segment": scene.semantic, "instance": scene.instance}
    transform = pointcept.PvcapPaste(
        db, counts={name: 20}, mode="paper", attempts=20, label_map=scene.label_set.labels
    )
    pasted_labels = transform(sample)["segment"][len(scene.xyz) :]
    source = db[db.object_table.source_scan[db.object_table.name == name][0]]
    source_id = source.objects.ids[source.objects.names.index(name)]
    assert set(pasted_labels) == set(source.semantic[source.instance == source_id])


def test_a_wrong_name_gets_suggestions(db, name):
    with pytest.raises(PvcapError, match=f"no class or object called .* Did you mean '{name}'"):
        Mixer(db, {"counts": {name[:-1]: 1}})
    with pytest.raises(PvcapError, match=r"'chiar'\. Did you mean 'chair'"):
        Mixer(db, {"counts": {"chiar": 0}})
    with pytest.raises(PvcapError, match=r"'zebra'\. Its classes are cabinet, .* info --json"):
        Mixer(db, {"counts": {"zebra": 1}})


def test_a_name_that_only_other_scans_have_is_refused(db, name):
    scan = next(db.names[row] for row in db.split("train") if name not in db.objects(row).names)
    with pytest.raises(PvcapError, match=f"no {name} that can be pasted"):
        Mixer(db, {"counts": {name: 1}, "scans": scan})
