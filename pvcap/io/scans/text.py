"""Points as text: one on each line, under any titles, counts and names of columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from pvcap.io.limits import MAX_POINTS, check_point_count
from pvcap.io.scans.clouds import of_table
from pvcap.io.scans.surface import Surface, plain_name

_NUMBER = re.compile(r"\s*[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)\s*", re.IGNORECASE)
_MOST_TITLES = 100
_COLMAP = ("id", "x", "y", "z", "r", "g", "b")  # then an error, and a track of any length
_LEICA = ("x", "y", "z", "intensity", "r", "g", "b")


def read_text(path: Path, given: Sequence[str] | None = None) -> Surface:
    """`given` names its first columns. Any after those are ignored, and may vary in number."""
    with path.open(encoding="utf-8-sig") as file:
        above: list[str] = []
        for first in file:
            separator = _separator(first)
            if not first.startswith("#") and sum(numeric := _numeric(first, separator)) >= 3:
                break
            if first.strip().isdecimal():
                check_point_count(path, int(first))
            if len(above := [*above, first]) > _MOST_TITLES:
                raise ValueError(f"none of its first {_MOST_TITLES} lines has three numbers")
        else:
            raise ValueError("no line has three numbers")
        for number, line in enumerate(above, 1):
            if (
                not line.startswith("#")
                and len(own := _numeric(line, separator)) == len(numeric)
                and sum(own) > 1
            ):
                raise ValueError(f"line {number} has something that is not a number")
        if given is None and (path.name == "points3D.txt" or "POINT3D_ID" in "".join(above)):
            given = _COLMAP
        names = list(given or _names(above, separator, len(numeric)))
        if len(names) > len(numeric):
            raise ValueError(f"it has {len(numeric)} columns, not the {len(names)} that were named")
        if not names and path.suffix.lower() == ".pts" and len(numeric) == len(_LEICA):
            names = list(_LEICA)
        numeric = numeric[: len(given or numeric)]
        if not names and not all(numeric[:3]):
            raise ValueError(f"line {len(above) + 1} should start with three numbers")
        for name, fine in zip(names, numeric, strict=False):
            if not fine and plain_name(name) in [*"xyzrgb"]:
                raise ValueError(f"line {len(above) + 1} has no number for {name.strip()}")
        columns = np.flatnonzero(numeric).tolist()
        counts = [int(line) for line in above if line.strip().isdecimal()][-1:]
        number, line = 0, ""

        def lines() -> Iterator[str]:
            nonlocal number, line
            for number, line in enumerate(chain([first], file), len(above) + 1):  # noqa: B007
                cells = line.replace('"', "").split(separator)
                if len(cells) == len(numeric) or (given and len(cells) > len(numeric)):
                    yield line if separator == "," else line.replace(",", ".")
                elif line.strip().isdecimal() and counts:  # a PTS file's next block
                    counts.append(int(line))
                elif line.strip(" \t\r\n,;\x1a") and not line.startswith("#"):
                    raise ValueError

        try:
            rows = np.loadtxt(
                (own for own in lines() if own.strip(" \t\r\n,;")),
                delimiter=separator,
                usecols=columns,
                quotechar='"',
                ndmin=2,
                max_rows=MAX_POINTS + 1,
            )
        except ValueError:
            raise ValueError(
                f"line {number:,} should have {len(numeric)} columns like line {len(above) + 1}, "
                f"and not {line.strip()[:60]!r}"
            ) from None
    check_point_count(path, len(rows))
    if len(rows) < sum(counts):
        raise ValueError(f"it declares {sum(counts):,} points, and holds {len(rows):,}")
    if names:
        return Surface.of_columns({names[k]: own for k, own in zip(columns, rows.T, strict=True)})
    return of_table(rows)


def _separator(line: str) -> str | None:
    """Between numbers that are already apart, a comma is a decimal one."""
    if ";" in line:
        return ";"
    return "," if "," in line and not re.search(r"\d,\d+\s+[-+\d]", line) else None


def _numeric(line: str, separator: str | None) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in line.replace('"', "").split(separator)]


def _names(above: list[str], separator: str | None, columns: int) -> list[str]:
    for line in reversed(above):
        line = re.sub(r" ?[(\[].*?[)\]]|^[#/ ]+", "", line.rstrip("\r\n"))
        between = separator or next((mark for mark in "\t," if mark in line), None)
        if {*"xyz"} <= set(map(plain_name, names := line.split(between))):
            if len(names) != columns:
                raise ValueError(f"it names {len(names)} columns, and has {columns}")
            return names
    return []
