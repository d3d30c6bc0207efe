"""ScanRefer's JSON: a list of sentences, each about one object of one scan."""

import re
import sys
from pathlib import Path
from typing import Any

import orjson

from pvcap.errors import PvcapError, reading
from pvcap.scene import Caption
from pvcap.text import tokenize
from pvcap.text.tokens import split_characters

CORPUS = "scanrefer"


def corpus_by_name(path: Path) -> str | None:
    """Nr3D and Sr3D also go round in ScanRefer's format, and must not be taken for it."""
    match = re.search("[ns]r3d", path.name.lower())
    return match[0] if match else None


def whole_number(value: object, what: str) -> int:
    digits = re.sub(r"[.,]0+$", "", str(value).strip())
    if not digits.isdecimal():
        raise ValueError(f"{what} is {value!r}, not a whole number")
    return int(digits)


def read_captions(path: Path) -> list[Caption]:
    corpus = corpus_by_name(path) or CORPUS
    with reading(path, "a ScanRefer JSON file in UTF-8"):
        records = orjson.loads(path.read_text("utf-8-sig"))
        if not isinstance(records, list):
            raise ValueError("it should hold a list of records")
    captions = []
    for number, record in enumerate(records, 1):
        try:
            captions.append(_caption(record, corpus))
        except KeyError as error:
            raise PvcapError(f"{path}: record {number} has no {error}") from error
        except (TypeError, ValueError) as error:
            raise PvcapError(f"{path}: record {number}: {error}") from error
    return captions


def _caption(record: Any, corpus: str) -> Caption:
    if not isinstance(record, dict):
        raise ValueError("it should be an object with scene_id, object_id and description")
    scene, text, tokens = record["scene_id"], record["description"], record.get("token")
    if not (isinstance(scene, str) and isinstance(text, str) and text.strip()):
        raise ValueError("scene_id and description should be text")
    object_id = whole_number(record["object_id"], "object_id")
    if not isinstance(tokens, list | None):
        raise ValueError("token should be a list of words")
    # The benchmarks score the tokens as supplied, so ours are only for files without any.
    words = " ".join(tokens).split() if tokens else tokenize(text)
    caption = Caption(
        scene.strip(),
        object_id,
        corpus,
        str(record.get("ann_id", "")).strip(),
        text.strip(),
        tuple(map(sys.intern, words)),
        supplied=tuple(tokens) if tokens and tokens != words else (),
        label=str(record.get("object_name", "")),
    )
    return with_training_tokens(caption)


def with_training_tokens(caption: Caption) -> Caption:
    """Nr3D's own tokens are respelled, and the default protocol scores against its plain text."""
    if caption.corpus != "nr3d" or (tokens := split_characters(caption.text)) == caption.tokens:
        return caption
    supplied = caption.supplied or caption.tokens
    return caption._replace(tokens=tuple(map(sys.intern, tokens)), supplied=supplied)
