"""Commands for reviewing without napari."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_mrhcp.cli.common import (
    AsJson,
    ProjectFolder,
    Reader,
    Scheduler,
    fail_if_any,
    opened,
    progress_bar,
)
from napari_mrhcp.core.words import counted


def queue(
    folder: ProjectFolder,
    images: Annotated[list[str] | None, typer.Argument(help="Default: every image.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Print only the first so many.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Go on past this round, with all that is flagged.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Print the next round of questions, as CSV. Fill in its label column for 'decide'.

    It retrains first if a round is over. Repeat 'queue' and 'decide' until no row is printed.
    """
    from napari_mrhcp import Question
    from napari_mrhcp.io import write_table

    failures: list[str] = []
    with opened(folder) as project, progress_bar() as progress:
        questions = project.queue(
            images,
            limit=limit,
            everything=everything,
            failures=failures,
            scheduler=scheduler,
            progress=progress,
        )
    rows = (
        (*q[:3], round(q.x, 1), round(q.y, 1), q.audit, "|".join(q.label_set), "")
        for q in questions
    )
    write_table(sys.stdout, [*Question._fields, "label"], rows)
    fail_if_any(failures)


def decide(
    folder: ProjectFolder,
    table: Annotated[Path, typer.Argument(metavar="FILE.csv", help="With instance and label.")],
    reader: Reader = None,
    settle: Annotated[
        bool, typer.Option("--settle", help="The labels settle differences between readers.")
    ] = False,
    as_written: Annotated[
        bool, typer.Option("--as-written", help="Take every filled row as a person's answer.")
    ] = False,
) -> None:
    """Record labels: a class, a group, 'not an object', 'cannot tell' or 'skip'.

    Rows with an empty label stay in the queue. One bad row refuses the whole file, and so does a
    row whose image, x or y shows that it is about another project's object. Rows about objects that
    were deleted or replaced meanwhile are left out, and named.

    An exported table can be edited and handed back, also with its other columns deleted. Two kinds
    of row are then left out: those that still hold the auto-accepted label that was exported, and
    those whose object was decided otherwise after the table was written.
    """
    with opened(folder) as project:
        recorded = project.decide_from(table, reader=reader, settle=settle, as_written=as_written)
        print(*recorded.lines(), sep="\n")
    if recorded.automatic or recorded.outdated:
        print("If those rows are your answers too, run this again with --as-written.")


def undo(folder: ProjectFolder) -> None:
    """Take back the last decision, edit, import or detection."""
    with opened(folder) as project:
        change = project.undo()
    print(change.summary if change else "There is nothing to undo.")


def redo(folder: ProjectFolder) -> None:
    """Take back the last undo."""
    with opened(folder) as project:
        change = project.redo()
    print(change.summary if change else "There is nothing to redo.")


def log(folder: ProjectFolder, limit: Annotated[int, typer.Option(min=1)] = 50) -> None:
    """Print the history, newest first."""
    with opened(folder) as project:
        for entry in project.log(limit):
            print(*entry, sep="  ")


def status(folder: ProjectFolder, as_json: AsJson = False) -> None:
    """Print the counts by image and class, and the promise.

    With --json, the keys are instances, status, classes, to_review, pending_audits, images,
    promise, model, detector, frozen and failures.
    """
    with opened(folder) as project, progress_bar() as progress:
        found = project.status(progress=progress)
    print(json.dumps(found, ensure_ascii=False) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> list[str]:
    def counts(part: dict[str, Any]) -> str:
        statuses, classes = (
            ", ".join(f"{name} {count:,}" for name, count in part[key].items() if count)
            for key in ("status", "classes")
        )
        return "\n    ".join(filter(None, [f"{part['instances']:,} instances", statuses, classes]))

    lines = []
    for image in found["images"]:
        lines.append(f"{image['image']}: {counts(image)}")
        if image["stopped"]:
            lines.append(f"    Auto-acceptance is stopped: {image['stopped']}.")
    lines.append(f"All {counted(len(found['images']), 'image')}: {counts(found)}")
    lines.append(
        f"To review: {found['to_review']:,}, of which audits: {found['pending_audits']:,}."
    )
    promise = found["promise"]
    lines.append(promise["sentence"])
    if promise["answers_left"]:
        lines.append(f"About {promise['answers_left']:,} answers are left.")
    if found["model"]:
        lines += [promise["measured"], promise["worst"]]
    return [line for line in (*lines, *found["failures"]) if line]
