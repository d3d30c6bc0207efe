"""pvcap eval and pvcap score."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pvcap import PvcapError

from .app import (
    DEFAULT_DB,
    AllowImport,
    CheckpointPath,
    Corpus,
    Device,
    Json,
    Precision,
    import_allowed,
)
from .output import check_style, print_results, print_scores

Database = Annotated[str, typer.Option(help="The instance database.")]
Split = Annotated[str, typer.Option(help="val, train or test.")]
ProtocolName = Annotated[
    str,
    typer.Option(
        help="vote2cap, scan2cap, benchmark or formula; for grounding, referit3d or multi3drefer."
    ),
]
BoxFrame = Annotated[
    str | None, typer.Option(help="The boxes' frame: aligned or mesh. By default mesh for test.")
]
Meteor = Annotated[bool, typer.Option(help="Compute METEOR, which needs Java and some seconds.")]
Truth = Annotated[bool, typer.Option(help="Check the captions against the true objects.")]
ExtraMetrics = Annotated[
    list[str] | None,
    typer.Option("--metric", help="A further caption metric: bleu1, or my_package:MyMetric."),
]
PerClass = Annotated[bool, typer.Option("--per-class", help="Also score each class.")]
PerObject = Annotated[bool, typer.Option("--per-object", help="Also list each object or sentence.")]
TableStyle = Annotated[str, typer.Option(help="table, json, markdown or latex.")]


def evaluate(
    checkpoint: CheckpointPath,
    db: Database = DEFAULT_DB,
    split: Split = "val",
    corpus: Corpus = None,
    protocol: ProtocolName = "vote2cap",
    task: Annotated[
        str,
        typer.Option(help="What -o saves: caption or ground. With ground, only that is scored."),
    ] = "caption",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save the predictions as a submission: .json or .zip."),
    ] = None,
    frame: BoxFrame = None,
    meteor: Meteor = True,
    truth: Truth = True,
    extra_metrics: ExtraMetrics = None,
    checked: Annotated[
        bool | None,
        typer.Option(
            "--checked/--unchecked",
            help="Score what caption and ground give, or the heads alone.  [default: the model's]",
        ),
    ] = None,
    per_class: PerClass = False,
    per_object: PerObject = False,
    format: TableStyle = "table",
    json: Json = False,
    device: Device = None,
    precision: Precision = "float32",
    allow_import: AllowImport = None,
) -> None:
    """Run a model over a split, and score it."""
    import pvcap
    from pvcap.db import open_store

    check_style(format)
    database = open_store(db)  # a mistake here should not wait for torch

    from pvcap.train.distributed import join_job
    from pvcap.train.evaluate import run_split

    import_allowed(allow_import)
    job = join_job(device)
    evaluation = run_split(
        pvcap.load(checkpoint, str(job.device), precision),
        database,
        split,
        corpus,
        protocol,
        task=task,
        output=output,
        frame=frame,
        meteor=meteor,
        truth=truth,
        extra_metrics=extra_metrics or (),
        checked=checked,
        job=job,
    )
    if not job.is_main:
        return
    if evaluation is None:
        print(f"The {split} split has no labels, so there are no scores.", file=sys.stderr)
        return
    print_scores(
        evaluation.result,
        name=checkpoint.resolve().parent.name if checkpoint.stem == "model" else checkpoint.stem,
        style="json" if json else format,
        per_class=per_class,
        per_object=per_object,
        grounding=evaluation.grounding,
    )


def score(
    predictions: Annotated[
        list[Path],
        typer.Argument(help="Submissions (.json or .zip) and run folders. Several make one table."),
    ],
    db: Database = DEFAULT_DB,
    split: Split = "val",
    corpus: Corpus = None,
    protocol: Annotated[
        str,
        typer.Option(
            help="vote2cap, scan2cap, benchmark or formula. For grounding: scanrefer, referit3d or "
            "multi3drefer, by default as the file's format implies."
        ),
    ] = "vote2cap",
    against: Annotated[
        Path | None, typer.Option(metavar="BASELINE", help="Other predictions to compare with.")
    ] = None,
    scans: Annotated[
        str | None, typer.Option(help="all, or the described. By default, what the file covers.")
    ] = None,
    frame: BoxFrame = None,
    tokenise: Annotated[
        bool, typer.Option("--tokenise", help="Lower the captions' case and split off punctuation.")
    ] = False,
    truth: Truth = True,
    meteor: Meteor = True,
    extra_metrics: ExtraMetrics = None,
    per_class: PerClass = False,
    per_object: PerObject = False,
    format: TableStyle = "table",
    json: Json = False,
) -> None:
    """Score anyone's predictions. It needs no model, no points and no torch."""
    from pvcap.metrics import gather_results, score_files
    from pvcap.metrics.results import is_run

    check_style(format)
    style = "json" if json else format
    options: dict[str, Any] = {
        "split": split,
        "corpus": corpus,
        "protocol": protocol,
        "scans": scans,
        "frame": frame,
        "tokenise": tokenise,
        "truth": truth,
        "meteor": meteor,
        "extra_metrics": extra_metrics or (),
    }
    paths = [*predictions, against] if against else predictions
    if len(predictions) > 1 or any(map(is_run, paths)):
        if against or per_class or per_object:
            raise PvcapError(
                "--against, --per-class and --per-object take one submission, and no run folder. "
                "`pvcap eval RUN -o pred.json` saves a run's predictions as a submission."
            )
        print_results(gather_results(predictions, db, **options), style)
        return

    results = score_files(paths, db, **options)
    print_scores(
        results[0],
        name=predictions[0].stem,
        style=style,
        per_class=per_class,
        per_object=per_object,
        baseline=results[1] if against else None,
    )
