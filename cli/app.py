"""What the three programs share: default paths, common options, and how errors end them."""

import atexit
import gc
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pvcap import PvcapError

WORK_FOLDER = Path("pvcap-work")
RUNS_FOLDER = WORK_FOLDER / "runs"
# Stores are named by text, since a Path would spoil a URL.
DEFAULT_DB = f"{WORK_FOLDER}/db.zarr"
DEFAULT_FRAMES = f"{WORK_FOLDER}/frames.zarr"

Device = Annotated[
    str | None, typer.Option(help="cpu or cuda. By default the GPU, if there is one.")
]
Precision = Annotated[
    str, typer.Option(help="float32, or bf16: faster on a recent CPU, with slightly other answers.")
]
Up = Annotated[
    str | None,
    typer.Option(help="z, y, x, -z, -y, -x, or a vector X,Y,Z. By default it is worked out."),
]
Units = Annotated[
    str | None,
    typer.Option(help="m, cm, mm, in, ft, or the metres in one unit. By default worked out."),
]
Window = Annotated[bool, typer.Option("--window", help="Open Open3D's desktop viewer.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
StorePath = Annotated[str, typer.Argument(metavar="[STORE]", help="A database or a frame store.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Processes. By default all cores, for jobs that gain.")
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: host:port, auto or local."),
]
CheckpointPath = Annotated[
    Path, typer.Argument(help="A .safetensors file, a run's folder, hf://owner/name, or indoor.")
]
Corpus = Annotated[str | None, typer.Option(help="Which captions to use.  [default: scanrefer]")]
AllowImport = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE", help="Import this module, which a checkpoint's parts need."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
]


def import_allowed(modules: list[str] | None) -> None:
    """Import the `modules` that `--allow-import` names."""
    from pvcap.runtime.registry import import_user_module

    for module in modules or ():
        import_user_module(module)


class _CommandGroup(TyperGroup):
    """Shows pvcap's log while a command runs, and ends it with one line on a user's error."""

    def invoke(self, ctx: Any) -> Any:
        log = logging.getLogger("pvcap")
        handler = logging.StreamHandler()
        log.addHandler(handler)
        # Importing torch and Numba makes a million lasting objects. Searching those for cycles,
        # again and again and then at exit, would take a quarter of a short command's time.
        gc.set_threshold(100_000, 50, 100)
        atexit.register(gc.freeze)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except PvcapError as error:
            message = str(error)
        except KeyboardInterrupt:
            print("Stopped. Finished stores and stages are as they were.", file=sys.stderr)
            raise typer.Exit(130) from None
        except OSError as error:
            if error.errno is None or isinstance(error, BrokenPipeError):
                raise
            message = f"{error.filename or 'Cannot write'}: {os.strerror(error.errno)}"
        finally:
            log.removeHandler(handler)
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(1)


def program(summary: str) -> typer.Typer:
    """A program without commands yet, whose help starts with `summary`."""
    return typer.Typer(
        cls=_CommandGroup,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
