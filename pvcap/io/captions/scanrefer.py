"""Read ScanRefer's JSON: a list of sentences, each about one object of one scan."""

import re
import sys
from pathlib import Path
from typing import Any

import orjson

from pvcap.errors import PvcapError, reading
from pvcap.io.captions import multi3drefer
from pvcap.io.captions.fields import parse_annotation_id, parse_whole_number
from pvcap.scene import Caption
from pvcap.text import tokenize
from pvcap.text.tokens import split_as_vote2cap

CORPUS = "scanrefer"
"""The value of `Caption.corpus` for ScanRefer's sentences."""


def read_captions(path: Path) -> list[Caption]:
    """Read a caption file in ScanRefer's format.

    Args:
        path: A JSON list of records with `scene_id`, `object_id` and `description`, and perhaps
            `ann_id`, `token` and `object_name`. Its name may show that it holds Nr3D or Sr3D.
            A record with `object_ids` in place of `object_id` is Multi3DRefer's.

    Raises:
        PvcapError: If the file or one of its records is malformed.
    """
    corpus = corpus_from_file_name(path) or CORPUS
    with reading(path, "a ScanRefer JSON file in UTF-8"):
        records = orjson.loads(path.read_text("utf-8-sig"))
        if not isinstance(records, list):
            raise ValueError("it should hold a list of records")
    captions = []
    for record_number, record in enumerate(records, 1):
        try:
            captions.append(_parse_record(record, corpus))
        except KeyError as error:
            raise PvcapError(f"{path}: record {record_number} has no {error}") from error
        except (TypeError, ValueError) as error:
            raise PvcapError(f"{path}: record {record_number}: {error}") from error
    return captions


def corpus_from_file_name(path: Path) -> str | None:
    """Tell from a file's name whether it holds Nr3D, Sr3D or Multi3DRefer.

    Those corpora also come in ScanRefer's format, and must not be taken for ScanRefer.

    Args:
        path: A caption file.

    Returns:
        "nr3d", "sr3d", "multi3drefer", or None if the name mentions none of them.
    """
    match = re.search("[ns]r3d|multi3drefer", path.name.lower())
    return match[0] if match else None


def with_nr3d_retokenized(caption: Caption) -> Caption:
    """Give an Nr3D caption the tokens of its plain text, and keep the file's tokens in `supplied`.

    Nr3D's own tokens have their spelling corrected, but the default way of scoring uses the text.

    Args:
        caption: A caption of any corpus. Those of other corpora are returned unchanged.
    """
    if caption.corpus != "nr3d":
        return caption
    tokens = split_as_vote2cap(caption.text)
    if tokens == caption.tokens:
        return caption
    return caption._replace(
        tokens=tuple(map(sys.intern, tokens)), supplied=caption.supplied or caption.tokens
    )


def _parse_record(record: Any, corpus: str) -> Caption:
    if not isinstance(record, dict):
        raise ValueError("it should be an object with scene_id, object_id and description")
    if corpus == multi3drefer.CORPUS or ("object_ids" in record and "object_id" not in record):
        return multi3drefer.parse_record(record)
    scene = record["scene_id"]
    text = record["description"]
    if not (isinstance(scene, str) and isinstance(text, str) and text.strip()):
        raise ValueError("scene_id and description should be text")
    object_id = parse_whole_number(record["object_id"], "object_id")
    file_tokens = record.get("token")
    if not isinstance(file_tokens, list | None):
        raise ValueError("token should be a list of words")
    # The benchmarks score the tokens as supplied, so ours are only for files without any.
    tokens = " ".join(file_tokens).split() if file_tokens else tokenize(text)
    caption = Caption(
        scene=scene.strip(),
        object_id=object_id,
        corpus=corpus,
        annotation_id=parse_annotation_id(record.get("ann_id", "")),
        text=text.strip(),
        tokens=tuple(map(sys.intern, tokens)),
        supplied=tuple(file_tokens) if file_tokens and file_tokens != tokens else (),
        label=str(record.get("object_name", "")),
    )
    return with_nr3d_retokenized(caption)
