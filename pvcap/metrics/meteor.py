"""METEOR 1.5: pycocoevalcap's Java program aligns each pair, and its counts give the score."""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError

COUNTS = 23
"""Lengths and function words of both sides; the same, matched by each of four stages; then
chunks, and the words matched on both sides."""

SECONDS, SECONDS_PER_PAIR = 120.0, 0.05
"""The time limit."""

# METEOR 1.5's parameters for English. A test holds the result to the program's own.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


class NoMeteor(PvcapError):
    """The message says why it could not be computed."""


def align(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """(K, COUNTS) for each candidate, against the reference that suits it best."""
    package = importlib.util.find_spec("pycocoevalcap")
    if (java := shutil.which("java")) is None:
        raise NoMeteor(
            "METEOR was not computed: it needs Java, and there is no `java` on the PATH."
        )
    if package is None:
        raise NoMeteor("METEOR was not computed: it needs `pip install pycocoevalcap`.")
    jar = Path(next(iter(package.submodule_search_locations or ())), "meteor", "meteor-1.5.jar")
    lines = [
        " ||| ".join(["SCORE", *(" ".join(s.replace("|||", "").split()) for s in (*own, said))])
        for said, own in zip(candidates, references, strict=True)
    ]
    rows = {line: row for row, line in enumerate(dict.fromkeys(lines))}
    limit = SECONDS + SECONDS_PER_PAIR * len(rows)
    command = [java, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar)]
    try:
        done = subprocess.run(
            [*command, "-", "-", "-stdio", "-l", "en", "-norm"],
            input="".join(f"{line} \n" for line in rows).encode(errors="replace"),
            capture_output=True,
            timeout=limit,
            check=True,
        )
        answers = [line.split() for line in done.stdout.splitlines() if line[:1].isdigit()]
        counts = np.array(answers, float).reshape(len(rows), COUNTS)
    except subprocess.TimeoutExpired as error:
        raise NoMeteor(f"METEOR was not computed: Java took over {limit:.0f} seconds.") from error
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace").strip().partition("\n")[0]
        raise NoMeteor(f"METEOR was not computed: Java failed: {said or error}") from error
    # A sentence that matches whole, in one chunk, has no penalty and adds no chunk to a corpus.
    counts[:, -3] *= (counts[:, -3] != 1) | (counts[:, -2:] != counts[:, :2]).any(axis=1)
    return counts[[rows[line] for line in lines]]


def meteor(counts: np.ndarray) -> np.ndarray:
    """From a sentence's counts, or from their sum over a corpus."""
    words, function_words = counts[..., :2], counts[..., 2:4]
    stages = _STAGE_WEIGHTS @ counts[..., 4:20].reshape(*counts.shape[:-1], 4, 4)
    matched = _DELTA * stages[..., :2] + (1 - _DELTA) * stages[..., 2:]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = matched / (_DELTA * (words - function_words) + (1 - _DELTA) * function_words)
        mean = 1 / ((1 - _ALPHA) / shares[..., 0] + _ALPHA / shares[..., 1])
        fragmentation = counts[..., -3] / counts[..., -2:].mean(axis=-1)
        return np.nan_to_num(mean * (1 - _GAMMA * fragmentation**_BETA))
