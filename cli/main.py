"""pvcap."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pvcap import PvcapError

from .app import DB, FRAMES, RUNS, WORK, Device, Json, Seed, Set, Workers, program
from .output import check_style, print_json, print_scores
from .scans import caption, ground

app = program("Train, score and run models that find and describe the objects in 3D indoor scans.")

CheckpointPath = Annotated[
    Path, typer.Argument(help="A .safetensors file, a run's folder, or indoor.")
]
Corpus = Annotated[str | None, typer.Option(help="Which captions to use.  [default: scanrefer]")]
Database = Annotated[str, typer.Option(help="The instance database.")]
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
    """Caption a simulated room, and then train a small model, in a few minutes."""
    from pvcap.train.demo import run_demo

    run, checks = run_demo(folder, seed=seed, device=device)
    print_scores(run.evaluation.result, grounding=run.evaluation.grounding)
    for title, value in checks.values():
        print(f"{title}: {value:.1f}")
    print(f"Model:  {run.folder.model}\nReport: {run.folder.report}")


app.command()(caption)
app.command()(ground)


@app.command()
def synth(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or NAME.zarr for a database.")
    ],
    scenes: Annotated[
        int, typer.Option(help="How many rooms. Every fifth is for validation.")
    ] = 40,
    seed: Seed = 0,
    spacing: Annotated[float, typer.Option(help="Metres between vertices.")] = 0.025,
    unusual: Annotated[
        bool, typer.Option("--unusual", help="Put any furniture anywhere, unlike people.")
    ] = False,
    furniture: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="More furniture: .sh3f libraries, or chair/*.obj."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Simulate scans of rooms, with sentences, in ScanNet's and ScanRefer's formats."""
    from pvcap import errors
    from pvcap.synth import write_database, write_dataset

    write = write_database if folder.suffix == ".zarr" else write_dataset
    write(
        folder, scenes, seed, spacing=spacing, unusual=unusual, furniture=furniture, workers=workers
    )
    print(f"Wrote {errors.pluralise(scenes, 'room')} to {folder}")


@app.command()
def train(
    db: Annotated[str | None, typer.Option(help=f"The instance database.  [default: {DB}]")] = None,
    frames: Annotated[
        str | None, typer.Option(help="A frame store. Without one, frames are mixed as needed.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="Such as small, pvcap-sparseunet or 3djcg. By default, what suits."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of changes to the preset.")
    ] = None,
    settings: Set = None,
    corpus: Corpus = None,
    init: Annotated[
        Path | None, typer.Option(help="A checkpoint to start from. It brings its own settings.")
    ] = None,
    pretrained: Annotated[
        Path | None, typer.Option(help="A Pointcept SpUNet checkpoint for the backbone.")
    ] = None,
    glove: Annotated[
        Path | None, typer.Option(help="A text file of word vectors, for 3DJCG's heads.")
    ] = None,
    stages: Annotated[
        str | None, typer.Option(help="Any of mle,pseudocap,scst. By default, the preset's.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in -o, or with the latest.")
    ] = False,
    max_steps: Annotated[int | None, typer.Option(min=1, help="A cap on each stage.")] = None,
    device: Device = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=f"The run's folder.  [default: a new one in {RUNS}]"),
    ] = None,
) -> None:
    """Train a model on real scans, then with PseudoCap, then by SCST."""
    from pvcap.db import open_store

    if not resume:
        open_store(db or DB)  # a mistake here should not wait for torch
    elif output is None:
        plans = sorted(RUNS.glob("*/run.json"), key=lambda path: path.stat().st_mtime)
        if not plans:
            raise PvcapError(f"{RUNS}: holds no run to resume. Name its folder with -o.")
        output = plans[-1].parent

    from pvcap.model import load_checkpoint, ranks
    from pvcap.model.checkpoint import choose_device
    from pvcap.train import presets, run
    from pvcap.train.run_folder import RunFolder

    ranks.join(choose_device(device))
    plan = RunFolder(output).plan() if resume and output else None
    start = load_checkpoint(init, "cpu") if init else None
    name, base = ("", plan.config) if plan and not preset else presets.choose(preset, start, device)
    files = {"pretrained": pretrained, "glove": glove}
    base = base.updated({key: str(path) for key, path in files.items() if path})
    if plan:
        db, frames, corpus = db or plan.db, frames or plan.frames, corpus or plan.corpus
        stages, max_steps = stages or ",".join(plan.stages), max_steps or plan.max_steps
    database, wanted = open_store(db or DB), base.overridden(config, settings or ())
    store = open_store(frames) if frames else None
    with ExitStack() as stack:
        if output is None and ranks.rank() == 0:
            folder = RunFolder.new_in(RUNS, name)
            stack.callback(folder.remove_if_empty)
            output = folder.path
        done = run.train(
            database,
            wanted,
            ranks.gather(str(output))[0],
            stages=stages or None,
            frames=store,
            init=start,
            corpus=corpus,
            max_steps=max_steps,
            device=device,
            resume=resume,
        )
    if ranks.rank() == 0:
        print_scores(done.evaluation.result, grounding=done.evaluation.grounding)
        print(f"Model:  {done.folder.model}\nReport: {done.folder.report}")


@app.command()
def doctor(json: Json = False) -> None:
    """Say what works on this machine, and how to mend what does not."""
    from pvcap.doctor import examine, versions

    findings = []
    if not json:
        print(", ".join(f"{name} {version}" for name, version in versions().items()))
    for found in examine():
        findings.append(found)
        if not json:
            state = "works" if found.works else "BROKEN" if found.needed else "absent"
            print(f"  {found.name:18}{state:8}{found.detail}", flush=True)
            if found.remedy:
                print(f"{'':28}To mend it: {found.remedy}")
    if json:
        print_json({"versions": versions(), "findings": [found._asdict() for found in findings]})
    if any(found.needed and not found.works for found in findings):
        raise typer.Exit(1)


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
    settings: Set = None,
    device: Device = None,
) -> None:
    """Caption a frame store with a trained model as the teacher."""
    from pvcap.db import open_store
    from pvcap.model import ranks
    from pvcap.train.pseudocap.label import label_frames

    store = open_store(frames, db)
    outcomes = label_frames(
        checkpoint, store, min_confidence=min_confidence, settings=settings or (), device=device
    )
    if ranks.rank() == 0:
        print(outcomes)


@app.command("eval")
def evaluate(
    checkpoint: CheckpointPath,
    db: Database = DB,
    split: Split = "val",
    corpus: Corpus = None,
    protocol: Rules = "vote2cap",
    task: Annotated[
        str,
        typer.Option(help="What -o saves: caption or ground. With ground, only that is scored."),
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

    from pvcap.model import ranks
    from pvcap.model.checkpoint import choose_device
    from pvcap.train.evaluate import run_split

    model = pvcap.load(checkpoint, str(ranks.join(choose_device(device))))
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
    if ranks.rank():
        return
    if done is None:
        print(f"The {split} split has no labels, so there are no scores.", file=sys.stderr)
    else:
        name = checkpoint.resolve().parent.name if checkpoint.stem == "model" else checkpoint.stem
        style = "json" if json else format
        print_scores(done.result, name, style, per_class, per_object, grounding=done.grounding)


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
