"""pvcap."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from .app import DB, FRAMES, RUNS, WORK, Json, Seed, Set, Workers, program
from .output import check_style, print_scores

app = program("Train and score models that find and describe the objects in 3D indoor scans.")

CheckpointPath = Annotated[Path, typer.Argument(help="A .safetensors file, or a run's folder.")]
Corpus = Annotated[str | None, typer.Option(help="Which captions to use.  [default: scanrefer]")]
Database = Annotated[str, typer.Option(help="The instance database.")]
Device = Annotated[
    str | None, typer.Option(help="cpu or cuda. By default the GPU, if there is one.")
]
Split = Annotated[str, typer.Option(help="val, train or test.")]
Rules = Annotated[str, typer.Option(help="vote2cap, scan2cap, benchmark or formula.")]
Frame = Annotated[
    str | None, typer.Option(help="The boxes' frame: aligned or mesh. By default mesh for test.")
]
Meteor = Annotated[bool, typer.Option(help="Compute METEOR, which needs Java and some seconds.")]
PerClass = Annotated[bool, typer.Option("--per-class", help="Also score each class.")]
PerObject = Annotated[bool, typer.Option("--per-object", help="Also list each object or sentence.")]
Style = Annotated[str, typer.Option(help="table, json, markdown or latex.")]


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where everything goes.")] = WORK,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Run the whole job on procedural rooms, in a few minutes."""
    from pvcap.train.demo import run_demo

    run, checks = run_demo(folder, seed=seed, device=device)
    print_scores(run.evaluation.result)
    for title, value in checks.values():
        print(f"{title}: {value:.1f}")
    print(f"Model:  {run.folder.model}\nReport: {run.folder.report}")


@app.command()
def synth(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    scenes: Annotated[
        int, typer.Option(help="How many rooms. Every fifth is for validation.")
    ] = 40,
    seed: Seed = 0,
    spacing: Annotated[float, typer.Option(help="Metres between vertices.")] = 0.025,
    workers: Workers = None,
) -> None:
    """Generate rooms and sentences, in ScanNet's and ScanRefer's formats."""
    from pvcap import errors
    from pvcap.synth import write_dataset

    write_dataset(folder, scenes, seed, spacing=spacing, workers=workers)
    print(f"Wrote {errors.count(scenes, 'room')} to {folder}")


@app.command()
def train(
    db: Database = DB,
    frames: Annotated[
        str | None, typer.Option(help="A frame store. Without one, frames are mixed as needed.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="tiny, small or pvcap-sparseunet. By default, what suits the machine."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of changes to the preset.")
    ] = None,
    settings: Set = None,
    corpus: Corpus = None,
    init: Annotated[
        Path | None, typer.Option(help="A checkpoint to start from. It brings its own settings.")
    ] = None,
    stages: Annotated[str, typer.Option(help="Which stages to run.")] = "mle,pseudocap",
    max_steps: Annotated[int | None, typer.Option(min=1, help="A cap on each stage.")] = None,
    device: Device = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=f"The run's folder.  [default: a new one in {RUNS}]"),
    ] = None,
) -> None:
    """Train VoxelCapNet on real scans, then with PseudoCap."""
    from pvcap.db import open_store

    database, frame_store = open_store(db), open_store(frames) if frames else None

    from pvcap.model import load_checkpoint
    from pvcap.train import presets, run

    start = load_checkpoint(init, "cpu") if init else None
    name, base = presets.choose(preset, start, device)
    numbered = (RUNS / (name if number == 1 else f"{name}-{number}") for number in count(1))
    done = run.train(
        database,
        base.overridden(config, settings or ()),
        output or next(path for path in numbered if not path.exists() or not any(path.iterdir())),
        stages=stages,
        frames=frame_store,
        init=start,
        corpus=corpus,
        max_steps=max_steps,
        device=device,
    )
    print_scores(done.evaluation.result)
    print(f"Model:  {done.folder.model}\nReport: {done.folder.report}")


@app.command()
def label(
    checkpoint: CheckpointPath,
    frames: Annotated[str, typer.Option(help="The frame store to caption.")] = FRAMES,
    db: Annotated[
        str | None, typer.Option(help="For a store of layouts: its database, if that has moved.")
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Drop captions below this.  [default: the checkpoint's]")
    ] = None,
    device: Device = None,
) -> None:
    """Caption a frame store with a trained model as the teacher."""
    from pvcap.db import open_store
    from pvcap.train.label import label_frames

    store = open_store(frames, db)
    print(label_frames(checkpoint, store, min_confidence=min_confidence, device=device))


@app.command("eval")
def evaluate(
    checkpoint: CheckpointPath,
    db: Database = DB,
    split: Split = "val",
    corpus: Corpus = None,
    protocol: Rules = "vote2cap",
    task: Annotated[
        str, typer.Option(help="caption, which includes detection, or ground.")
    ] = "caption",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save the predictions as a submission: .json or .zip."),
    ] = None,
    frame: Frame = None,
    meteor: Meteor = True,
    per_class: PerClass = False,
    per_object: PerObject = False,
    format: Style = "table",
    json: Json = False,
    device: Device = None,
) -> None:
    """Run a model over a split, and score it."""
    import pvcap
    from pvcap.db import open_store

    check_style(format)
    database = open_store(db)

    from pvcap.train.evaluate import run_split

    model = pvcap.load(checkpoint, device)
    done = run_split(
        model,
        database,
        split,
        corpus,
        protocol,
        task=task,
        output=output,
        frame=frame,
        meteor=meteor,
    )
    if done is None:
        print(f"The {split} split has no labels, so there are no scores.", file=sys.stderr)
    else:
        name = checkpoint.resolve().parent.name if checkpoint.stem == "model" else checkpoint.stem
        print_scores(done.result, name, "json" if json else format, per_class, per_object)


@app.command()
def score(
    predictions: Annotated[
        Path, typer.Argument(help="A Scan2Cap or ScanRefer submission: .json or .zip.")
    ],
    db: Database = DB,
    split: Split = "val",
    corpus: Corpus = None,
    protocol: Rules = "vote2cap",
    against: Annotated[
        Path | None, typer.Option(metavar="BASELINE", help="Other predictions to compare with.")
    ] = None,
    scans: Annotated[
        str | None, typer.Option(help="all, or the described. By default, what the file covers.")
    ] = None,
    frame: Frame = None,
    tokenise: Annotated[
        bool, typer.Option("--tokenise", help="Lower the captions' case and split off punctuation.")
    ] = False,
    meteor: Meteor = True,
    per_class: PerClass = False,
    per_object: PerObject = False,
    format: Style = "table",
    json: Json = False,
) -> None:
    """Score anyone's predictions. It needs no model, no points and no torch."""
    from pvcap.metrics import score_files

    check_style(format)
    scores, *baseline = score_files(
        [predictions, against] if against else [predictions],
        db,
        split=split,
        corpus=corpus,
        protocol=protocol,
        scans=scans,
        frame=frame,
        tokenise=tokenise,
        meteor=meteor,
    )
    print_scores(
        scores, predictions.stem, "json" if json else format, per_class, per_object, *baseline
    )
