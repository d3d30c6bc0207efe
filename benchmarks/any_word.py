"""Ground the kitchen's listed things with one `pvcap ground` command, and time it.

python -m benchmarks.any_word FOLDER [--list development] [--absent]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.results.records import answers_to

LISTS = Path(__file__).with_name("kitchen_things.json")
MAX_ERROR_METRES = 0.4


def print_scores(
    sentences: Sequence[Mapping[str, Any]], things: Sequence[Mapping[str, Any]]
) -> None:
    """Judge each sentence's first box. A sentence not among the `things` should fit none."""
    places = {thing["text"]: [place["xyz"] for place in thing["places"]] for thing in things}
    num_found = num_guessed = num_refused = 0
    for sentence in sentences:
        has_answer = bool(answers_to(dict(sentence)))
        verdict = "answered" if has_answer else sentence["reason"]
        if sentence["text"] not in places:
            num_refused += not has_answer
        elif sentence["objects"]:
            centre = sentence["objects"][0]["fitted"]["centre"]
            error = np.linalg.norm(np.subtract(places[sentence["text"]], centre), axis=1).min()
            num_found += has_answer and error <= MAX_ERROR_METRES
            num_guessed += not has_answer and error <= MAX_ERROR_METRES
            verdict = f"{error:.2f} m, {verdict}"
        print(f"{sentence['text']:42} {verdict}")
    print(f"Answered within {MAX_ERROR_METRES} m: {num_found} of {len(places)}.")
    print(f"Within that distance, but given only as a guess: {num_guessed}.")
    if num_absent := len(sentences) - len(places):
        print(f"Absent things that nothing fits: {num_refused} of {num_absent}.")


def main() -> None:
    """Run the command on the folder that is named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="The 1,000 frames of the 7-Scenes kitchen.")
    parser.add_argument("--list", choices=["test", "development"], default="test")
    parser.add_argument("--absent", action="store_true", help="Also ask for what is not there.")
    options = parser.parse_args()
    lists = json.loads(LISTS.read_text())
    texts = [thing["text"] for thing in lists[options.list]]
    if options.absent:
        texts += lists[f"{options.list}_absent"]

    command = [sys.executable, "-m", "pvcap_cli", "ground", options.folder, *texts]
    start = time.perf_counter()
    run = subprocess.run(
        [*command, "--checkpoint", "indoor", "--json"], stdout=subprocess.PIPE, check=True
    )
    seconds = time.perf_counter() - start
    print_scores(json.loads(run.stdout)["scans"][0]["sentences"], lists[options.list])
    times = os.times()
    print(f"{seconds:.0f} s, and {times.children_user + times.children_system:.0f} s of CPU.")


if __name__ == "__main__":
    main()
