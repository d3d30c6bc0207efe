"""Parse the ids in caption files and submissions, however a program or a spreadsheet wrote them."""

import re


def parse_whole_number(value: object, field_name: str) -> int:
    """Parse a non-negative integer, which may be written as 3, "3", "3.0" or "3,0".

    Args:
        value: A JSON value, or a table's cell.
        field_name: What to call the value in an error.

    Raises:
        ValueError: If it is anything else.
    """
    digits = re.sub(r"[.,]0+$", "", str(value).strip())
    if not digits.isdecimal():
        raise ValueError(f"{field_name} is {value!r}, not a whole number")
    return int(digits)


def parse_annotation_id(value: object) -> str:
    """Turn a sentence's id `value` into text, so that 7, "7" and 7.0 are the same."""
    return str(value).strip().removesuffix(".0")
