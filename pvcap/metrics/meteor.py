"""METEOR 1.5: pycocoevalcap's Java program aligns each pair, and its counts give the score."""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from pvcap.config import Config
from pvcap.metrics.caption_batch import CaptionBatch
from pvcap.metrics.caption_metric import CaptionMetric, MetricUnavailableError

# The columns of the program's statistics. A pair is the candidate's count, then the reference's.
_LENGTHS = slice(0, 2)
_FUNCTION_WORDS = slice(2, 4)
_STAGE_MATCHES = slice(4, 20)  # for each stage, a pair of content words and one of function words
_CHUNKS = 20  # runs of matched words that are adjacent, in one order, in both sentences
_MATCHED_WORDS = slice(21, 23)
_NUM_STATISTICS = 23

# METEOR 1.5's parameters for English. A test holds the result to the program's own.
_ALPHA = 0.85  # the weight of recall against precision
_BETA = 0.2  # the exponent of the fragmentation penalty
_GAMMA = 0.6  # the largest fragmentation penalty
_DELTA = 0.75  # the weight of content words against function words
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym and paraphrase matches


class MeteorConfig(Config):
    """How long METEOR's Java program may run. The limit is the sum of both parts."""

    timeout_seconds: float = Field(default=120.0, gt=0)
    """The fixed part of the time limit, in seconds."""
    timeout_seconds_per_caption: float = Field(default=0.05, ge=0)
    """What each distinct pair of a caption and its references adds to the limit, in seconds."""


class MeteorMetric(CaptionMetric):
    """METEOR 1.5 for English, from 0 to 1. It needs Java and the pycocoevalcap package.

    Args:
        config: The time limit. By default, 2 minutes and 50 ms for each caption.
    """

    def __init__(self, config: MeteorConfig | None = None) -> None:
        self.config = config or MeteorConfig()

    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Align each candidate in `batch` with the reference that suits it best.

        Returns:
            (K, 23) counts of words, matches and chunks.

        Raises:
            MetricUnavailableError: If the program is missing, fails or takes too long.
        """
        return align(batch, self.config)

    def score(self, sums: np.ndarray, num_captions: np.ndarray) -> np.ndarray:
        """Compute (B,) scores from the pooled counts in `sums`. `num_captions` plays no part."""
        function_words = sums[:, _FUNCTION_WORDS]
        content_words = sums[:, _LENGTHS] - function_words
        weighted_lengths = _DELTA * content_words + (1 - _DELTA) * function_words

        stage_matches = sums[:, _STAGE_MATCHES].reshape(len(sums), len(_STAGE_WEIGHTS), 4)
        matches = _STAGE_WEIGHTS @ stage_matches
        weighted_matches = _DELTA * matches[:, :2] + (1 - _DELTA) * matches[:, 2:]

        with np.errstate(invalid="ignore", divide="ignore"):
            precision, recall = (weighted_matches / weighted_lengths).T
            harmonic_mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
            fragmentation = sums[:, _CHUNKS] / sums[:, _MATCHED_WORDS].mean(axis=1)
            return np.nan_to_num(harmonic_mean * (1 - _GAMMA * fragmentation**_BETA))


def align(batch: CaptionBatch, config: MeteorConfig) -> np.ndarray:
    """Run METEOR's aligner, once for each distinct pair of a candidate and its references.

    Args:
        batch: K candidates with their references.
        config: The time limit.

    Returns:
        (K, 23) float64 statistics, which can be summed over a corpus.

    Raises:
        MetricUnavailableError: If the program is missing, fails or takes too long.
    """
    command = _java_command()
    requests = [_request_line(candidate, references) for candidate, references in batch]
    row_of_request = {request: row for row, request in enumerate(dict.fromkeys(requests))}
    timeout = config.timeout_seconds + config.timeout_seconds_per_caption * len(row_of_request)
    statistics = _run_aligner(command, list(row_of_request), timeout)

    # A sentence that matches whole, in one chunk, has no penalty and adds no chunk to a corpus.
    matches_whole = (statistics[:, _MATCHED_WORDS] == statistics[:, _LENGTHS]).all(axis=1)
    statistics[matches_whole & (statistics[:, _CHUNKS] == 1), _CHUNKS] = 0
    return statistics[[row_of_request[request] for request in requests]]


def _java_command() -> list[str]:
    """The command that starts the aligner, reading requests from standard input."""
    package = importlib.util.find_spec("pycocoevalcap")
    java = shutil.which("java")
    if java is None:
        raise _not_computed("it needs Java, and there is no `java` on the PATH.")
    if package is None:
        raise _not_computed("it needs `pip install pycocoevalcap`.")
    package_folder = next(iter(package.submodule_search_locations or ()))
    jar = Path(package_folder, "meteor", "meteor-1.5.jar")
    java_options = ["-Xmx2G", "-Dfile.encoding=UTF-8"]
    meteor_options = ["-", "-", "-stdio", "-l", "en", "-norm"]
    return [java, *java_options, "-jar", str(jar), *meteor_options]


def _request_line(candidate: str, references: Sequence[str]) -> str:
    """One request. The field separator and line breaks are taken out of the sentences."""
    sentences = [*references, candidate]
    fields = [" ".join(sentence.replace("|||", "").split()) for sentence in sentences]
    return " ||| ".join(["SCORE", *fields])


def _run_aligner(command: list[str], requests: list[str], timeout_seconds: float) -> np.ndarray:
    """The program's row of statistics for each request."""
    try:
        process = subprocess.run(
            command,
            input="".join(f"{request} \n" for request in requests).encode(errors="replace"),
            capture_output=True,
            timeout=timeout_seconds,
            check=True,
        )
        rows = [line.split() for line in process.stdout.splitlines() if line[:1].isdigit()]
        return np.array(rows, float).reshape(len(requests), _NUM_STATISTICS)
    except subprocess.TimeoutExpired as error:
        raise _not_computed(f"Java took over {timeout_seconds:.0f} seconds.") from error
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        stderr = getattr(error, "stderr", b"").decode(errors="replace")
        first_line = stderr.strip().partition("\n")[0]
        raise _not_computed(f"Java failed: {first_line or error}") from error


def _not_computed(reason: str) -> MetricUnavailableError:
    return MetricUnavailableError(f"METEOR was not computed: {reason}")
