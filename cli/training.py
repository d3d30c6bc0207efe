"""pvcap train, pvcap settings and pvcap label."""

from pathlib import Path
from typing import Annotated

import typer

from .app import (
    DEFAULT_DB,
    DEFAULT_FRAMES,
    RUNS_FOLDER,
    AllowImport,
    Assignments,
    CheckpointPath,
    Device,
    import_allowed,
)
from .output import print_run

ConfigFile = Annotated[Path | None, typer.Option(help="A TOML file of changes to the preset.")]


def train(
    db: Annotated[
        str | None, typer.Option(help=f"The instance database.  [default: {DEFAULT_DB}]")
    ] = None,
    frames: Annotated[
        str | None, typer.Option(help="A frame store. Without one, frames are mixed as needed.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="Such as small, pvcap-sparseunet or 3djcg. By default, what suits."),
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    corpus: Annotated[
        str | None,
        typer.Option(help="Whose sentences to learn, such as scanrefer,nr3d. The first is scored."),
    ] = None,
    init: Annotated[
        Path | None,
        typer.Option(help="A checkpoint to go on from; or indoor, to fine-tune that model."),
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
    allow_import: AllowImport = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=f"The run's folder.  [default: a new one in {RUNS_FOLDER}]"
        ),
    ] = None,
) -> None:
    """Train a model on real scans, then with PseudoCap, then by SCST."""
    from pvcap.db import open_store

    if not resume:
        open_store(db or DEFAULT_DB)  # a mistake here should not wait for torch

    from pvcap.train.launch import RunRequest, launch

    import_allowed(allow_import)
    request = RunRequest(
        db=db,
        frames=frames,
        preset=preset,
        config_file=config,
        overrides=assignments or (),
        corpus=corpus,
        init=init,
        pretrained=pretrained,
        glove=glove,
        stages=stages,
        resume=resume,
        max_steps=max_steps,
        device=device,
        output=output,
    )
    run = launch(request, DEFAULT_DB, RUNS_FOLDER)
    if run.folder.job.is_main:
        print_run(run, [f"\n{run.comparison}\n"] if run.comparison else [])


def settings(
    preset: Annotated[
        str | None, typer.Argument(metavar="[PRESET]", help="Without one, list the presets.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Print a preset's settings with their help, as a file that train --config reads."""
    from pvcap.config_help import as_toml
    from pvcap.train import presets

    if preset is None:
        for name, make_config in presets.PRESETS.items():
            print(f"{name:18}{make_config.__doc__}")
    else:
        print(as_toml(presets.preset(preset).overridden(config, assignments or ())), end="")


def label(
    checkpoint: CheckpointPath,
    frames: Annotated[str, typer.Option(help="The frame store to caption.")] = DEFAULT_FRAMES,
    db: Annotated[
        str | None, typer.Option(help="For a store of layouts: its database, if that has moved.")
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Drop captions below this.  [default: the checkpoint's]")
    ] = None,
    assignments: Assignments = None,
    device: Device = None,
    allow_import: AllowImport = None,
) -> None:
    """Caption a frame store with a trained model as the teacher."""
    from pvcap.db import open_store
    from pvcap.train.distributed import join_job
    from pvcap.train.pseudocap.label import label_frames

    import_allowed(allow_import)
    outcomes = label_frames(
        checkpoint,
        open_store(frames, db),
        min_confidence=min_confidence,
        settings=assignments or (),
        device=device,
    )
    if join_job(device).is_main:
        print(outcomes)
