"""The `mrhcp` command."""

import io
import re
import sys
from collections.abc import Callable

import typer

from napari_mrhcp.cli import (
    demo,
    detection,
    evidence,
    files,
    learning,
    projects,
    proposing,
    readers,
    review,
    windows,
)
from napari_mrhcp.core.errors import MrhcpError

app = typer.Typer(
    help="Label objects in microscope images, with a limit on how many automatic labels are wrong.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # rich would treble the time of --help
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "open": projects.open_,
    "init": projects.init,
    "import": files.import_,
    "join": files.join,
    "find": proposing.find,
    "outline": proposing.outline,
    "train-detector": detection.train_detector,
    "detect": detection.detect,
    "export-detector": detection.export_detector,
    "windows": windows.windows,
    "check-window": windows.check_window,
    "recall": windows.recall,
    "poor-outline": proposing.poor_outline,
    "train": learning.train,
    "calibrate": learning.calibrate,
    "classify": learning.classify,
    "queue": review.queue,
    "decide": review.decide,
    "second-reading": readers.second_reading,
    "agreement": readers.agreement,
    "differences": readers.differences,
    "merge": readers.merge,
    "undo": review.undo,
    "redo": review.redo,
    "log": review.log,
    "export": files.export,
    "status": review.status,
    "counts": evidence.counts,
    "compare": evidence.compare,
    "evaluate": evidence.evaluate,
    "reliability": evidence.reliability,
    "report": evidence.report,
    "figure": evidence.figure,
    "image": projects.image,
    "remove": projects.remove,
    "relink": projects.relink,
    "restore": projects.restore,
}
for name, command in COMMANDS.items():
    app.command(name, short_help=re.split(r"(?<=\.)\s", command.__doc__ or "")[0])(command)
app.add_typer(learning.model, name="model")
app.add_typer(evidence.adjust, name="adjust")
app.add_typer(projects.classes, name="classes")


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would redirect it in a code page
    try:
        return app(arguments, prog_name="mrhcp", standalone_mode=False) or 0
    except (MrhcpError, OSError) as error:
        print(f"mrhcp: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except typer.TyperException as error:  # a mistake in the command line, or none given
        message = error.format_message()
        print(message if message.startswith("Usage:") else f"mrhcp: {message}", file=sys.stderr)
        return 2
