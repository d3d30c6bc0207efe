"""Time pvcap beside its peers, and print one table."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import torch
import typer

import pvcap
from benchmarks import decoding, ingest, mixing, network
from benchmarks.timing import Row
from pvcap.db import build_database
from pvcap.synth import write_dataset


def main(
    folder: Annotated[
        Path | None, typer.Argument(help="Scans to use. By default, simulated rooms.")
    ] = None,
    only: Annotated[
        str, typer.Option(help="Which parts to run.")
    ] = "ingest,mixing,loading,scoring,points,decoding,network",
    checkpoint: Annotated[Path | None, typer.Option(help="Also time this model.")] = None,
    captions: Annotated[
        list[Path] | None, typer.Option(help="Sentences to time scoring on.")
    ] = None,
) -> None:
    warnings.filterwarnings("ignore", "The TBB threading layer")  # Open3D brings an old one
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if folder is None:
            write_dataset(folder := scratch / "rooms", 30)
        print("| Work | pvcap, ms | First call, ms | Peer | Peer, ms | Lead | Floor, ms | Share |")
        print("|---" * 8 + "|")
        for row in _rows(folder, scratch, only.split(","), checkpoint, captions or []):
            cells = [row.work, _ms(row.ours), _ms(row.first_call), "", "", ""]
            if row.peer:
                cells[3:] = row.peer_name, _ms(row.peer), f"{row.peer / row.ours:.1f}×"
            cells += [_ms(row.floor), f"{row.floor / row.ours:.0%}"] if row.floor else ["", ""]
            print("| " + " | ".join(cells) + " |", flush=True)


def _rows(
    folder: Path, scratch: Path, parts: list[str], checkpoint: Path | None, captions: list[Path]
) -> Iterator[Row]:
    if "ingest" in parts:
        yield from ingest.rows(folder, scratch)
    db = build_database(folder, scratch / "db.zarr")
    if "mixing" in parts:
        yield from mixing.rows(db)
    if "loading" in parts:
        from benchmarks import loading

        yield from loading.rows(db, scratch)
    if "scoring" in parts:
        from benchmarks import scoring

        yield from scoring.rows(db, captions)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if "points" in parts:
        yield from network.point_rows(db[0], device)
    if "decoding" in parts:
        yield from decoding.rows(device)
    if "network" in parts:
        yield from network.rows(db[0], device)
        if torch.cuda.is_available():
            yield from network.training_rows(db, device)
            yield from network.sorted_rows(db[0], device)
    if checkpoint:
        yield from network.model_rows(pvcap.load(checkpoint), db[0])


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds > 0.1 else 1 if seconds > 0.01 else 2}f}"


if __name__ == "__main__":
    typer.run(main)
