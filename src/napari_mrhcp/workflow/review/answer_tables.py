"""Taking a person's answers from a table."""

from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import SKIPPED
from napari_mrhcp.workflow.review.reviewing import decide, present
from napari_mrhcp.workflow.workspace import Workspace


def decide_from(project: Workspace, table: str | Path) -> int:
    """Record the `label` of each `instance` in a table, and return how many were new."""
    from napari_mrhcp.formats.tables import read_table

    taxonomy = project.taxonomy
    answers: dict[int, int] = {}
    for row in read_table(Path(table), ["instance", "label"], ["status", "label_set"]):
        # In an exported table, an auto-accepted label that nobody changed is not a person's.
        untouched = row["status"].casefold() == "auto" and taxonomy.find(
            row["label"]
        ) == taxonomy.find(row["label_set"])
        if row["label"] and not untouched:
            number = row.integer("instance")
            try:
                label = taxonomy.label(row["label"])
            except MrhcpError as error:
                raise row.error(str(error).rstrip(".")) from None
            if answers.setdefault(number, label) != label:
                raise row.error(f"instance {number} is given two different labels")
    try:
        before = present(project, answers)[["id", "label", "skipped"]].tolist()
    except MrhcpError as error:
        raise MrhcpError(f"{table}: {error}") from None

    def meaning(label: int) -> object:
        return taxonomy.allowed(label) or label

    new = {
        number: answers[number]
        for number, label, skipped in before
        if meaning(answers[number]) != meaning(label)
        and not (skipped and answers[number] == SKIPPED)
    }
    if new:
        decide(project, new)
    return len(new)
