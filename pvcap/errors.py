"""The one exception type for faults that a user can cause."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike


class PvcapError(Exception):
    """Bad input or a damaged file. The message names the file and the cause."""


@contextmanager
def reading(path: str | PathLike[str], expected: str, *also: type[Exception]) -> Iterator[None]:
    """Turn what a parser raises on a bad file into an error that names the file."""
    faults: tuple[type[Exception], ...] = (ValueError, TypeError, IndexError, OverflowError, *also)
    try:
        yield
    except OSError as error:
        raise PvcapError(f"{path}: {error.strerror or error}") from error
    except KeyError as error:
        raise PvcapError(f"{path}: not {expected}: {error} is missing") from error
    except faults as error:
        raise PvcapError(f"{path}: not {expected}: {error}") from error


def first_few(names: Sequence[object], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def pluralise(number: int, noun: str) -> str:
    """'1 scan', '1,201 scans'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
