"""Nr3D's and Sr3D's tables. The sentences here are made up."""

import pytest

from pvcap import PvcapError
from pvcap.scene import Caption

NR3D = """assignmentid,utterance,scan_id,target_id,tokens,dataset
7,"A chair, it isn't red",scene0000_00,3,"['a', 'chair', ',', 'it', 'is', ""n't"", 'red']",nr3d
8,Café table; round,scene0001_00,0,"['café', 'table', 'round']",nr3d
"""
SR3D = """scan_id,target_id,utterance,reference_type,is_train
scene0000_00,3,the chair near the door,closest,True
scene0002_00,1,the far desk,farthest,FALSE
"""
NR3D_CAPTIONS = [
    Caption(
        "scene0000_00",
        3,
        "nr3d",
        "7",
        "A chair, it isn't red",
        tokens=("a", "chair", ",", "it", "isn", "'", "t", "red"),
        supplied=("a", "chair", ",", "it", "is", "n't", "red"),
    ),
    Caption(
        "scene0001_00",
        0,
        "nr3d",
        "8",
        "Café table; round",
        tokens=("caf", "é", "table", ";", "round"),
        supplied=("café", "table", "round"),
    ),
]
SEMICOLONS = """sep=;
Nr3D export;;
;Scan ID;Target ID;AssignmentId;Utterance;Tokens
;scene0000_00 ;3,0;7;A chair, it isn't red;"['a', 'chair', ',', 'it', 'is', ""n't"", 'red']"
;;;;;
;scene0001_00;0;8.0;"Café table; round";['café', 'table', 'round']
"""


@pytest.fixture
def read_captions(rooms, build, tmp_path):
    def read(data, name="nr3d.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        built = build(rooms, captions=[tmp_path / name])
        return [row for scan in range(3) for row in built.objects(scan).caption_table]

    return read


@pytest.mark.parametrize(
    "text",
    [NR3D, "\ufeff" + NR3D.replace("\n", "\r\n") + ",,,\r\n", NR3D.replace("\n", "\r"), SEMICOLONS],
)
def test_a_table_reads_the_same_however_it_was_saved(read_captions, text):
    assert read_captions(text) == NR3D_CAPTIONS


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (NR3D.encode("cp1252"), "nr3d.csv", "UTF-8"),
        (NR3D.encode("utf-16"), "nr3d.txt", "UTF-8"),
        (b"PK", "nr3d.xlsx", "Save it as CSV"),
        (NR3D.replace("target_id", "target"), "nr3d.csv", "names the columns"),
        (NR3D.replace(",3,", ",3.5,"), "nr3d.csv", "line 2: its object's id"),
        (NR3D[:-25], "nr3d.csv", "line 3"),
        ("scan_id,target_id,utterance\nscene0000_00,3,a chair, red\n", "nr3d.csv", "unquoted"),
        ("scan_id,target_id,utterance\nscene0000_00,3,a chair\n", "mine.csv", "Nr3D or Sr3D"),
    ],
)
def test_a_table_that_cannot_be_read_safely_says_why(read_captions, data, name, cause):
    with pytest.raises(PvcapError, match=f"{name}.*{cause}"):
        read_captions(data, name)


def test_corpora_are_found_kept_apart_and_taken_once(own_rooms, build, db):
    (own_rooms / "nr3d.csv").write_text(NR3D)
    without_ids = "\n".join(line.partition(",")[2] for line in NR3D.splitlines())
    (own_rooms / "nr3d_train.csv").write_text(without_ids)
    (own_rooms / "sr3d.csv").write_text(SR3D)
    built = build(own_rooms)
    assert built.manifest.corpora == db.manifest.corpora | {"nr3d": 2, "sr3d": 2}
    assert [row.corpus for row in built.objects(0).caption_table[-2:]] == ["nr3d", "sr3d"]


def test_without_lists_a_table_tells_what_is_held_out(own_rooms, build):
    for path in [*own_rooms.glob("scannetv2_*.txt"), *own_rooms.glob("*.json")]:
        path.unlink()
    (own_rooms / "nr3d_test.csv").write_text(NR3D)
    (own_rooms / "sr3d.csv").write_text(SR3D)
    assert build(own_rooms).split("val") == [0, 1, 2]
