"""What a scan's name tells about its dataset, and how names are compared."""

import re
import unicodedata

SCANNET_NAME = re.compile(r"scene\d{4}_\d\d")
"""Matches the name of a ScanNet scan."""

S3DIS_NAME = re.compile(r"Area_(\d)(?:[_-].*)?")
"""Matches the name of an S3DIS area or room. Group 1 is the area's number."""

_FILE_NAME = re.compile(r"[^./\\\0][^/\\\0]*")  # no leading dot, no slashes and no NUL


def infer_label_set(scan_name: str) -> str | None:
    """Return the name of the label set that a scan called `scan_name` usually has, if any."""
    if SCANNET_NAME.match(scan_name):
        return "scanrefer18"
    if S3DIS_NAME.match(scan_name):
        return "s3dis"
    return None


def is_valid_scan_name(name: object) -> bool:
    """Return whether `name` is text that an export can use as the name of a file."""
    return isinstance(name, str) and _FILE_NAME.fullmatch(name) is not None


def normalise_name(name: str) -> str:
    """Return a form of `name` that ignores case, the encoding of accents, and `_` for a space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
