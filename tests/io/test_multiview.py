import h5py
import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer

NAME = "scene0000_00"


def features(xyz):
    """Smooth in space and mostly varying together, as features from images are."""
    random = np.random.default_rng(0)
    return np.hstack(
        [xyz, np.sin(xyz @ random.normal(size=(3, 2))) @ random.random((2, 29))], dtype="f4"
    )


@pytest.fixture
def write(own_rooms, db):
    """One scan, raw and also subsampled, with the features of the subsample drawn by `seed`."""
    scene = db[NAME]
    for folder in sorted(own_rooms.glob("scans/*"))[1:]:
        folder.rename(own_rooms / f".{folder.name}")

    def rows(seed, points):
        return np.random.default_rng(seed).integers(len(scene.xyz), size=points)

    arrays = {
        "vert": np.hstack([scene.xyz, scene.rgb]),
        "sem_label": scene.semantic,
        "ins_label": scene.instance + 1,
    }
    for name, array in arrays.items():
        np.save(own_rooms / f"{NAME}_{name}.npy", array[rows(0, 50_000)])

    def save(seed=0, points=50_000, name=NAME):
        with h5py.File(own_rooms / "enet_feats_maxpool.hdf5", "w") as file:
            file[name] = features(scene.xyz[rows(seed, points)])
        return own_rooms

    return save


def test_features_are_found_and_carried_through_mixing(write, build):
    built = build(write())
    assert (built[0].extras["multiview"] == features(built[0].xyz)).all()
    mixer = Mixer(built, MixConfig(mode="paper"))
    frame = mixer.frame(0)
    shifts = np.vstack([mixer.plan(0).shifts, [0, 0, 0]])[frame.instance]
    np.testing.assert_allclose(frame.extras["multiview"][:, :3] + shifts, frame.xyz, atol=1e-5)
    assert build(write(), multiview=False)[0].extras == {}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"seed": 1}, "another subsample"),
        ({"points": 40_000}, "40,000 rows"),
        ({"name": "other"}, "no features for"),
    ],
)
def test_features_of_other_points_are_refused(write, build, fault, cause):
    build(write())
    with pytest.raises(PvcapError, match=f"enet_feats_maxpool.hdf5.*{cause}"):
        build(write(**fault))


def test_a_raw_scan_with_features_still_ignores_a_stray_list_of_classes(own_rooms, db, build):
    with h5py.File(own_rooms / "enet_feats.hdf5", "w") as file:
        for scene in db:
            file[scene.name] = scene.xyz
    (own_rooms / "classes.txt").write_text("wall\nfloor\ncrate\n")
    built = build(own_rooms)
    assert built.label_set == db.label_set
    assert (built[0].extras["multiview"] == db[0].xyz).all()
