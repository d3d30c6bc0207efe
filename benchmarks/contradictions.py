"""How often `contradicts` rejects people's sentences: on their own object, and on a namesake.

python -m benchmarks.contradictions ROOMS ScanRefer_filtered_val.json

`benchmarks/language_data.py` describes the folder of rooms.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.language_data import Example, moved_examples, print_share, read_examples
from pvcap.graph import SceneGraph

MOVES_PER_SENTENCE = 5


def measure(examples: Sequence[Example]) -> None:
    """Print the shares of `examples` that are rejected, in place and when they are moved."""
    rooms = {example.room.scan: example.room for example in examples}
    graphs = {scan: SceneGraph(room.names, room.boxes) for scan, room in rooms.items()}

    def is_rejected(example: Example) -> bool:
        return graphs[example.room.scan].objection(example.text, example.row) is not None

    in_same_scan = []
    in_other_scans = []
    for example, moves in zip(examples, moved_examples(examples, MOVES_PER_SENTENCE), strict=True):
        names = example.room.names
        rows = [row for row, name in enumerate(names) if name == names[example.row]]
        rows.remove(example.row)
        if rows:
            in_same_scan.append(np.mean([is_rejected(example._replace(row=row)) for row in rows]))
        if moves:
            in_other_scans.append(np.mean([is_rejected(moved) for moved in moves]))
    print_share("Rejected on their own object", [is_rejected(example) for example in examples])
    print_share("Rejected on a namesake in another room", in_other_scans)
    print_share("Rejected on a namesake in the same scan", in_same_scan)


def main(
    rooms: Annotated[Path, typer.Argument(help="The folder of real rooms.")],
    sentences: Annotated[Path, typer.Argument(help="In ScanRefer's or ReferIt3D's format.")],
) -> None:
    """Each sentence has equal weight, however many namesakes it is moved to."""
    measure(list(read_examples(rooms, sentences)))


if __name__ == "__main__":
    typer.run(main)
