"""The answers of `caption` and `ground` as text for a terminal."""

import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from pvcap.errors import pluralise

_STEP_METRES = 0.01  # to which lengths are printed
_LINE_WIDTH = 100


def print_tables(scan: Mapping[str, Any]) -> None:
    """Print the record of one `scan`: what was assumed, its storeys, and its objects."""
    from pvcap.io.results.records import decimals_for
    from pvcap.metrics.tables import format_rows

    decimals = decimals_for(_STEP_METRES, scan["transform"])
    storeys = scan.get("storeys", ())
    print(f"{scan['file']}: {' '.join(scan['assumed'])}")
    if "sentences" not in scan:
        for storey in storeys:
            print(_describe_storey(storey, is_alone=len(storeys) == 1))
    for answer in scan.get("sentences", [scan]):
        if "error" in answer:
            print(f"Error: {answer['error']}", file=sys.stderr)
            continue
        objects = answer["objects"]
        print(_heading(answer))
        shows_fits = any(entry.get("fits") for entry in objects)
        rows = [_table_row(entry, decimals, shows_fits, len(storeys) > 1) for entry in objects]
        print(format_rows(rows, "table") + "\n" if rows else "", flush=True)


def _describe_storey(storey: Mapping[str, Any], is_alone: bool) -> str:
    subject = "The scan" if is_alone else f"Storey {storey['storey']}"
    if storey["elevation_m"]:
        subject += f", {storey['elevation_m']:.1f} m up,"
    length, width, height = storey["size_m"]
    return (
        f"{subject} covers {length:.1f} by {width:.1f} m, with {storey['floor_area_m2']:,.1f} "
        f"square metres of floor, up to a height of {height:.1f} m."
    )


def _heading(answer: Mapping[str, Any]) -> str:
    if "text" not in answer:
        counts = ", ".join(f"{name} {count}" for name, count in answer["counts"].items())
        found = f"Found {pluralise(len(answer['objects']), 'object')}"
        return textwrap.fill(f"{found}: {counts}." if counts else f"{found}.", _LINE_WIDTH)
    if answer["reason"]:
        guesses = " These are only guesses:" if answer["objects"] else ""
        return f'"{answer["text"]}": nothing fits. {answer["reason"]}{guesses}'
    return f'"{answer["text"]}"'


def _table_row(
    entry: Mapping[str, Any], decimals: int, shows_fits: bool, shows_storey: bool
) -> dict[str, Any]:
    row = {"#": entry["id"], "class": entry["class"], "score": entry["score"]}
    if shows_fits:
        row["fits"] = "yes" if entry["fits"] else "no"
    if shows_storey:
        row["storey"] = entry["storey"]
    for key in ("centre", "size"):
        row[key] = " ".join(f"{length:.{decimals}f}" for length in entry["fitted"][key])
    if "on" in entry:
        row["colour"] = entry["colour_name"]
        row["on"] = f"#{entry['on']}" if isinstance(entry["on"], int) else entry["on"]
    if entry.get("caption"):
        row["caption"] = entry["caption"]
    return row
