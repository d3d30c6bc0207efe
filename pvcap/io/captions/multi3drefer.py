"""Read Multi3DRefer's records: sentences that mean no object of a scan, one, or several."""

import sys
from typing import Any

from pvcap.io.captions.fields import parse_annotation_id, parse_whole_number
from pvcap.scene import Caption
from pvcap.text import tokenize

CORPUS = "multi3drefer"
"""The value of `Caption.corpus` for Multi3DRefer's sentences."""

SUBSETS = ("zt_wo_d", "zt_w_d", "st_wo_d", "st_w_d", "mt")
"""The values of `eval_type`: zero or single target, without or with distractors; and multiple."""


def parse_record(record: dict[str, Any]) -> Caption:
    """Convert one record of a Multi3DRefer file.

    Args:
        record: A JSON object with `scene_id`, `ann_id`, `description` and `object_ids`, and perhaps
            `eval_type` and `object_name`.

    Raises:
        KeyError: If a field is missing.
        ValueError: If a field is malformed.
    """
    scene = record["scene_id"]
    text = record["description"]
    if not (isinstance(scene, str) and isinstance(text, str) and text.strip()):
        raise ValueError("scene_id and description should be text")
    if not isinstance(record["object_ids"], list):
        raise ValueError("object_ids should be a list, such as [] or [3, 7]")
    target_ids = [parse_whole_number(value, "an object's id") for value in record["object_ids"]]
    subset = str(record.get("eval_type") or "").strip().lower()
    if subset and subset not in SUBSETS:
        raise ValueError(f"eval_type is {subset!r}, not one of {', '.join(SUBSETS)}")
    caption = Caption(
        scene=scene.strip(),
        object_id=0,  # a placeholder, which `with_targets` replaces
        corpus=CORPUS,
        annotation_id=parse_annotation_id(record["ann_id"]),
        text=" ".join(text.split()),
        tokens=tuple(map(sys.intern, tokenize(text))),
        label=str(record.get("object_name", "")).strip(),
        subset=subset,
    )
    return caption.with_targets(target_ids)
