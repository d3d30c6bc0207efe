"""Scan2Cap's and ScanRefer's submission files: `pred.json`, alone or in a zip."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading
from pvcap.geometry import corners
from pvcap.io.captions.scanrefer import whole_number
from pvcap.metrics.protocols import marked
from pvcap.metrics.records import Predictions, SentenceKey
from pvcap.runtime.files import write_atomically

MAX_BYTES = 1 << 30
MAX_BOXES, MAX_TOKENS = 10_000, 1000
"""For a scan, and for a caption."""

_MEMBER = "pred.json"
_STARTS = {"sos", "<sos>", "<bos>", "<s>"}
_ENDS = {"eos", "<eos>", "</s>", "pad_", "<pad>"}


@dataclass(frozen=True)
class Dense:
    """Scan2Cap's format. Boxes are (K, 8, 3) corners here, in the file's own frame."""

    scans: dict[str, Predictions]
    has_captions: bool
    has_classes: bool
    has_objectness: bool


@dataclass(frozen=True)
class Grounded:
    """ScanRefer's format: (8, 3) corners for each sentence."""

    corners: dict[SentenceKey, np.ndarray]


def read_submission(path: Path, classes: int) -> Dense | Grounded:
    """A mapping from scans is Scan2Cap's format, and a list is ScanRefer's."""
    with reading(
        path,
        "a JSON file of predictions in UTF-8",
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        EOFError,
    ):
        text = _contents(path).decode("utf-8-sig")
        try:
            content = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            if text.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
                raise ValueError(f"line {error.lineno} has a number that is not finite") from None
            raise
        if not isinstance(content, dict | list):
            raise ValueError("it should map scans to their boxes, or list a box for each sentence")
    return _dense(path, content, classes) if isinstance(content, dict) else _grounded(path, content)


def _contents(path: Path) -> bytes:
    if path.suffix.lower() == ".7z":
        raise ValueError("it is a 7z archive. Unpack it, or make it a zip.")
    if path.suffix.lower() != ".zip":
        size, read = path.stat().st_size, path.read_bytes
    else:
        archive = zipfile.ZipFile(path)
        names = [n for n in archive.namelist() if n.endswith(".json") and Path(n).name[0] != "."]
        names = [name for name in names if Path(name).name == _MEMBER] or names
        if len(names) != 1:
            raise ValueError(f"it should hold one {_MEMBER}, and has {len(names)} JSON files")
        size, read = archive.getinfo(names[0]).file_size, lambda: archive.read(names[0])
    if size > MAX_BYTES:
        raise ValueError("it is over the limit of 1 GiB")
    return read()


def _dense(path: Path, content: dict[str, Any], classes: int) -> Dense:
    for scan, records in content.items():
        if not isinstance(records, list) or not all(isinstance(r, dict) for r in records):
            raise PvcapError(f"{path}: {scan}: should be a list of records, each with a box")
        if len(records) > MAX_BOXES:
            raise PvcapError(
                f"{path}: {scan}: has {len(records):,} boxes. The limit is {MAX_BOXES:,}."
            )
    keys = {key for records in content.values() for record in records for key in record}
    has_captions, has_classes = "caption" in keys or not keys, "sem_prob" in keys or not keys
    if not has_captions and not has_classes:
        raise PvcapError(f"{path}: its records have neither a caption nor sem_prob")
    scans = {}
    for scan, records in content.items():
        where, scores = f"{path}: {scan}", np.zeros((len(records), classes))
        if has_classes:
            scores = _column(where, records, "sem_prob", (classes,))
            scores *= _column(where, records, "obj_prob", (2,))[:, 1:] if "obj_prob" in keys else 1
            if scores.min(initial=0) < -1e-6 or scores.max(initial=0) > 1.01:
                raise PvcapError(
                    f"{where}: sem_prob and obj_prob should be probabilities, not logits"
                )
        captions = [_caption(where, n, r) if has_captions else "" for n, r in enumerate(records, 1)]
        scans[scan.strip()] = Predictions(_column(where, records, "box", (8, 3)), scores, captions)
    return Dense(scans, has_captions, has_classes, "obj_prob" in keys or not keys)


def _caption(where: str, number: int, record: dict[str, Any]) -> str:
    """Without its padding, and without its markers, which scoring puts back."""
    if not isinstance(caption := record.get("caption"), str):
        raise PvcapError(f"{where}: record {number} needs a caption that is one string")
    if len(words := caption.split()) > MAX_TOKENS:
        raise PvcapError(
            f"{where}: record {number} has {len(words):,} words. The limit is {MAX_TOKENS:,}."
        )
    while words and words[-1] in _ENDS:
        words.pop()
    return " ".join(words[bool(words) and words[0] in _STARTS :])


def _grounded(path: Path, records: list[Any]) -> Grounded:
    keys: dict[SentenceKey, int] = {}
    for number, record in enumerate(records, 1):
        with reading(f"{path}: record {number}", "an answer in ScanRefer's format"):
            id_ = whole_number(record["object_id"], "object_id")
            key = (
                str(record["scene_id"]).strip(),
                id_,
                str(record["ann_id"]).strip().removesuffix(".0"),
            )
        if keys.setdefault(key, number) != number:
            raise PvcapError(f"{path}: records {keys[key]} and {number} answer the same sentence")
    return Grounded(dict(zip(keys, _column(str(path), records, "bbox", (8, 3)), strict=True)))


def _column(where: str, records: Sequence[Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    column = np.empty((len(records), *shape))
    for number, record in enumerate(records):
        try:
            value = np.array(record[key], float)
        except (KeyError, TypeError, ValueError):
            value = np.empty(0)
        if value.shape != shape or not (np.abs(value) < 1e30).all():
            wanted = "8 corners of 3 numbers" if shape == (8, 3) else f"{shape[0]} numbers"
            raise PvcapError(f"{where}: record {number + 1} needs {key} to be {wanted}")
        column[number] = value
    return column


def boxes_round(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(K, 6) from (K, 8, 3) corners in any order, after a 4×4 `matrix`."""
    points = points @ matrix[:3, :3].T + matrix[:3, 3]
    low, high = points.min(axis=1), points.max(axis=1)
    return np.hstack([(low + high) / 2, high - low])


def dense_records(said: Predictions, matrix: np.ndarray) -> list[dict[str, Any]]:
    """One scan in Scan2Cap's format. A class's score is its `sem_prob` times the objectness."""
    scores = said.class_scores.astype(float)
    objectness = scores.sum(axis=1).clip(1e-30, 1)
    columns = corners(said.boxes, matrix), scores / objectness[:, None], objectness
    return [
        {
            "caption": marked(caption.split()),
            "box": box,
            "sem_prob": classes,
            "obj_prob": [1 - p, p],
        }
        for caption, box, classes, p in zip(
            said.captions, *(c.tolist() for c in columns), strict=True
        )
    ]


def grounded_record(
    key: SentenceKey, box: np.ndarray, multiple: bool, others: bool
) -> dict[str, Any]:
    """One sentence in ScanRefer's format. `box` is its corners."""
    names = dict(zip(("scene_id", "object_id", "ann_id"), map(str, key), strict=True))
    return names | {"bbox": box.tolist(), "unique_multiple": int(multiple), "others": int(others)}


def upright(points: np.ndarray) -> bool:
    """Whether all of (K, 8, 3) corners are those of boxes along the axes."""
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    return bool((np.minimum(points - low, high - points) < 1e-3).all())


def check_writable(path: Path, classes: int) -> None:
    """Only an earlier submission may be replaced."""
    if path.suffix.lower() not in (".json", ".zip") or path.is_dir():
        raise PvcapError(f"{path}: predictions go to a file whose name ends in .json or .zip")
    if path.exists():
        try:
            read_submission(path, classes)
            ours = not zipfile.is_zipfile(path) or zipfile.ZipFile(path).namelist() == [_MEMBER]
        except PvcapError:
            ours = False
        if not ours:
            raise PvcapError(f"{path}: holds something other than predictions, so it was kept.")


def write_submission(path: Path, content: Mapping[str, Any] | Sequence[Any]) -> None:
    data = orjson.dumps(content)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            member = zipfile.ZipInfo(_MEMBER)  # undated, so that the same input gives the same file
            member.external_attr = 0o644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
        data = buffer.getvalue()
    with reading(path, "a file"):
        write_atomically(path, data)
