"""ScanRefer's JSON: a list of sentences, each about one object of one scan."""

import re
import sys
from pathlib import Path
from typing import Any

import orjson

from pvcap.errors import PvcapError, reading
from pvcap.scene import Caption
from pvcap.text import tokenize

CORPUS = "scanrefer"

MAX_BYTES = 1 << 30


def read_captions(path: Path) -> list[Caption]:
    with reading(path, "a ScanRefer JSON file"):
        if re.search("[ns]r3d", path.name, re.IGNORECASE):
            raise ValueError(
                "by its name it is Nr3D or Sr3D, which must not be mixed with ScanRefer"
            )
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is over the limit of 1 GiB")
        records = orjson.loads(path.read_text("utf-8-sig"))
        if not isinstance(records, list):
            raise ValueError("it should hold a list of records")
    captions = []
    for number, record in enumerate(records, 1):
        try:
            captions.append(_caption(record))
        except KeyError as error:
            raise PvcapError(f"{path}: record {number} has no {error}") from error
        except (TypeError, ValueError) as error:
            raise PvcapError(f"{path}: record {number}: {error}") from error
    return captions


def _caption(record: Any) -> Caption:
    if not isinstance(record, dict):
        raise ValueError("it should be an object with scene_id, object_id and description")
    scene, text, tokens = record["scene_id"], record["description"], record.get("token")
    if not (isinstance(scene, str) and isinstance(text, str) and text.strip()):
        raise ValueError("scene_id and description should be text")
    object_id = str(record["object_id"]).strip().removesuffix(".0")
    if not object_id.isdecimal():
        raise ValueError(f"object_id is {record['object_id']!r}, not a whole number")
    if not isinstance(tokens, list | None):
        raise ValueError("token should be a list of words")
    # The benchmarks score the tokens as supplied, so ours are only for files without any.
    words = " ".join(tokens).split() if tokens else tokenize(text)
    return Caption(
        scene.strip(),
        int(object_id),
        CORPUS,
        str(record.get("ann_id", "")).strip(),
        text.strip(),
        tuple(map(sys.intern, words)),
    )
