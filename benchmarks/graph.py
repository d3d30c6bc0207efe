"""How well the scene graph grounds, describes and checks, from true boxes, names and colours.

python -m benchmarks.graph ground ROOMS nr3d.csv
python -m benchmarks.graph describe ROOMS ScanRefer_filtered_val.json
python -m benchmarks.graph simulated FOLDER DB
python -m benchmarks.graph speed ROOMS nr3d.csv

`benchmarks/language_data.py` describes the folder of rooms.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.language_data import (
    Example,
    is_held_out,
    print_share,
    read_examples,
    read_simulated,
)
from pvcap.graph import SceneGraph
from pvcap.metrics import get_protocol, score_captions
from pvcap.metrics.protocols import with_markers
from pvcap.synth import phrases_in, subject_of
from pvcap.text import detokenize, tokenize
from pvcap.text.parser import parse

# ReferIt3D counts a sentence with any of these tokens as view-dependent.
VIEW_WORDS = frozenset(
    [
        *("front", "behind", "back", "right", "left"),
        *("facing", "leftmost", "rightmost", "looking", "across"),
    ]
)

Rooms = Annotated[Path, typer.Argument(help="The folder of real rooms.")]
Sentences = Annotated[list[Path], typer.Argument(help="ReferIt3D's or ScanRefer's files.")]

app = typer.Typer(add_completion=False)


def _read(rooms: Path, sentences: Sequence[Path]) -> list[Example]:
    return [example for path in sentences for example in read_examples(rooms, path)]


def _graphs(examples: Sequence[Example]) -> dict[str, SceneGraph]:
    rooms = {example.room.scan: example.room for example in examples}
    return {scan: SceneGraph(room.names, room.boxes, room.colours) for scan, room in rooms.items()}


@app.command()
def ground(
    rooms: Rooms,
    sentences: Sentences,
    held_out: Annotated[
        bool, typer.Option(help="Only the rooms that a trial fit left out.")
    ] = False,
) -> None:
    """Print how often the likeliest of all a scan's objects is the one that was meant."""
    examples = [e for e in _read(rooms, sentences) if is_held_out(e) or not held_out]
    graphs = _graphs(examples)
    outcomes = defaultdict(list)
    for example in examples:
        answer = graphs[example.room.scan].ground(example.text)
        groups = ["All rows"]
        if example.passes_filter:
            groups += ["Filtered rows", "Hard" if example.is_hard else "Easy"]
            groups.append(
                "View-dependent" if VIEW_WORDS & {*example.tokens} else "View-independent"
            )
            groups += [f"Relation {example.kind}"] if example.kind else []
            outcomes["Object among the matches"].append(example.row in answer.matches)
            outcomes["No matches"].append(len(answer.matches) == 0)
        for group in groups:
            outcomes[group].append(answer.rows[0] == example.row)
    for group in sorted(outcomes):
        print_share(group, outcomes[group])


@app.command()
def describe(rooms: Rooms, sentences: Sentences) -> None:
    """Print the descriptions' CIDEr against people's, and how often they lead back."""
    examples = _read(rooms, sentences)
    graphs = _graphs(examples)
    references = defaultdict(list)
    for example in examples:
        tokens = example.tokens[: get_protocol("vote2cap").reference_tokens]
        references[example.room.scan, example.row].append(with_markers(tokens))
    descriptions = {(scan, row): graphs[scan].describe(row) for scan, row in references}
    candidates = [with_markers(tokenize(text)) for text in descriptions.values()]
    scores = score_captions(candidates, list(references.values()))
    print(", ".join(f"{metric}: {100 * value:.1f}" for metric, value in scores.items()))
    print(f"Tokens: {np.mean([len(tokenize(text)) for text in descriptions.values()]):.1f}")
    answers = {key: graphs[key[0]].ground(text) for key, text in descriptions.items()}
    print_share("Ranks its object first", [a.rows[0] == row for (_, row), a in answers.items()])
    print_share(
        "Matches it alone", [a.matches.tolist() == [row] for (_, row), a in answers.items()]
    )


def _can_judge(phrase: str, true_phrases: list[str]) -> bool:
    """Whether the simulator's facts would list a phrase, were it true.

    Of two neighbours, they give a side only within narrow angles. They have no word for a thing
    between a desk's legs.
    """
    if phrase in true_phrases:
        return True
    anchor = phrase.rpartition("the ")[2]
    if " left " in f" {phrase}" or " right of " in phrase or " right side " in phrase:
        has_side = any(
            f"to the {side} of the {anchor}" in true_phrases for side in ("left", "right")
        )
        return has_side or f"near the {anchor}" not in true_phrases
    is_at_desk = anchor in ("desk", "table") and f"adjacent to the {anchor}" in true_phrases
    return not (phrase.startswith(("under", "beneath", "below")) and is_at_desk)


@app.command()
def simulated(
    folder: Annotated[Path, typer.Argument(help="From `pvcap synth`, with its facts files.")],
    database: Annotated[Path, typer.Argument(help="Built from that folder.")],
    split: str = "val",
    num_rooms: int = 100,
) -> None:
    """Judge the graph by the simulator's facts."""
    examples = list(read_simulated(database, split, num_rooms))
    graphs = _graphs(examples)
    facts = {s: json.loads((folder / "scans" / s / f"{s}.facts.json").read_bytes()) for s in graphs}
    outcomes = defaultdict(list)

    def judge(title: str, text: str, example: Example) -> None:
        true_phrases = facts[example.room.scan][str(example.room.ids[example.row])]
        # The simulator says 'the other chair' however many there are.
        if phrases := phrases_in(text.replace("another ", "the other ")):
            is_comparable = " second " not in text and " third " not in text
            unlisted = [phrase for phrase in phrases if phrase not in true_phrases]
            judged = [phrase for phrase in phrases if _can_judge(phrase, true_phrases)]
            if is_comparable:
                outcomes[f"{title}: all relations listed"].append(not unlisted)
            if is_comparable and judged:
                outcomes[f"{title}: true where judged"].append(not {*unlisted} & {*judged})

    first_sentences: dict[tuple[str, int], Example] = {}
    for example in examples:
        first_sentences.setdefault((example.room.scan, example.row), example)
    for (scan, row), example in first_sentences.items():
        description = graphs[scan].describe(row)
        judge("Descriptions", description, example)
        if colour := subject_of(description)[1]:
            true_colour = subject_of(example.text)[1]
            outcomes["Descriptions with the true colour"] += [colour == true_colour] * bool(
                true_colour
            )
        outcomes["Descriptions that lead back"].append(
            graphs[scan].ground(description).rows[0] == row
        )

    for example in examples:
        graph = graphs[example.room.scan]
        outcomes["Own sentences confirmed"].append(graph.confirms(example.text, example.row))
        outcomes["Own sentences objected to"].append(
            bool(graph.objection(example.text, example.row))
        )
        if any(phrase.split()[0].endswith("est") for phrase in phrases_in(example.text)):
            is_right = graph.ground(example.text).rows[0] == example.row
            outcomes["Relation-only sentences grounded"].append(is_right)
        # The sentences of another object stand for a caption head's mistakes.
        names = example.room.names
        namesakes = [row for row, name in enumerate(names) if name == names[example.row]]
        others = namesakes if len(namesakes) > 1 else list(range(len(names)))
        moved = example._replace(row=others[others.index(example.row) - 1])
        if graph.confirms(moved.text, moved.row):
            judge("Moved and confirmed", moved.text, moved)
        else:
            repaired = graph.repair(moved.text, moved.row)
            outcomes["Moved and not confirmed, repaired"].append(repaired is not None)
            judge("Repaired", detokenize(repaired or ()), moved)
    for title in sorted(outcomes):
        print_share(title, outcomes[title])


@app.command()
def speed(rooms: Rooms, sentences: Sentences) -> None:
    """Print the processor time of each operation, on the rooms that have 25 to 35 objects."""
    examples = [e for e in _read(rooms, sentences) if 25 <= len(e.room.names) <= 35]
    graphs = _graphs(examples)
    for graph in graphs.values():  # a graph measures its boxes on first use
        graph.ground(f"the {graph.names[0]} to the left of the {graph.names[1]}")
    operations = {
        "Ground a new sentence": lambda e: graphs[e.room.scan].ground(e.text),
        "Object to a new sentence": lambda e: graphs[e.room.scan].objection(e.text, e.row),
        "Confirm a new sentence": lambda e: graphs[e.room.scan].confirms(e.text, e.row),
        "Describe an object": lambda e: graphs[e.room.scan].describe(e.row),
        "Build a graph and ground": lambda e: _graphs([e])[e.room.scan].ground(e.text),
    }
    for title, operation in operations.items():
        parse.cache_clear()
        seconds = []
        for example in examples:
            start = time.process_time()
            operation(example)
            seconds.append(time.process_time() - start)
        print(f"{title}: median {1000 * np.median(seconds):.2f} ms of {len(seconds):,}")


if __name__ == "__main__":
    app()
