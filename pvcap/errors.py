"""The one exception type for faults that a user can cause, and the wording of its messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

_PARSE_ERRORS: tuple[type[Exception], ...] = (ValueError, TypeError, IndexError, OverflowError)


class PvcapError(Exception):
    """Bad input or a damaged file. The message names the file and the cause."""


@contextmanager
def reading(
    path: str | PathLike[str], expected: str, *other_errors: type[Exception]
) -> Iterator[None]:
    """Turn what a parser raises on a bad file into an error that names the file.

    Args:
        path: The file that is read inside the `with` block.
        expected: What the file should be, with its article, such as `a PLY file`.
        *other_errors: Further exception types that this parser raises on a bad file.

    Raises:
        PvcapError: In place of an OSError, KeyError, ValueError, TypeError, IndexError,
            OverflowError, or one of `other_errors`.
    """
    parse_errors = _PARSE_ERRORS + other_errors
    try:
        yield
    except OSError as error:
        raise PvcapError(f"{path}: {error.strerror or error}") from error
    except KeyError as error:
        raise PvcapError(f"{path}: not {expected}: {error} is missing") from error
    except parse_errors as error:
        raise PvcapError(f"{path}: not {expected}: {error}") from error


def first_few(names: Sequence[object], limit: int = 5) -> str:
    """List the first few names for a message, as in `a, b and 7 more`.

    Args:
        names: The whole list.
        limit: The most names to spell out.
    """
    listed = ", ".join(str(name) for name in names[:limit])
    return listed if len(names) <= limit else f"{listed} and {len(names) - limit} more"


def pluralise(number: int, noun: str) -> str:
    """Write a count with its noun, as in `1 scan` or `1,201 scans`.

    Args:
        number: The count.
        noun: The singular of a noun whose plural adds an s.
    """
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"
