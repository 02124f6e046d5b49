"""The mean error for reviewers who do not simply follow the queue, and in very small studies.

Each run takes some random images of a set, and goes through `queue`, `decide` and `learn`.
The promise does not rest on the features, so the embeddings are left out to save time.
"""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.common import parser
from benchmarks.study import copy_of, prepare, shuffle_ranks
from napari_mrhcp import Plane, Project, Question, Status, TooFewLabelsError

Truth = dict[int, int]


def column(project: Project, name: str) -> np.ndarray:
    return np.concatenate([getattr(table, name) for table in project.sheets()])


def answer(project: Project, truth: Truth, questions: list[Question]) -> None:
    project.decide({question.instance: truth[question.instance] for question in questions})
    project.learn()


def begin(project: Project, truth: Truth) -> None:
    while not project.models() and (questions := project.queue()):
        project.decide({question.instance: truth[question.instance] for question in questions})
        with suppress(TooFewLabelsError):
            project.train(embeddings=False)


def until_audits(project: Project, truth: Truth) -> list[Question]:
    while (questions := project.queue()) and not questions[0].audit:
        answer(project, truth, questions)
    return questions


def follows(project: Project, truth: Truth) -> None:
    while questions := project.queue():
        answer(project, truth, questions)


def stops_halfway(project: Project, truth: Truth) -> None:
    """Through the audits. With one block of them, that is in their order of drawing."""
    audits = until_audits(project, truth)
    key = dict(zip(column(project, "ids"), column(project, "key"), strict=True))
    answer(project, truth, sorted(audits, key=lambda q: key[q.instance])[: len(audits) // 2])


def skips_the_hardest(project: Project, truth: Truth) -> None:
    """The tenth of each round whose true class the model finds least likely."""
    skipped: set[int] = set()
    while ids := [q.instance for q in project.queue() if q.instance not in skipped]:
        ease = {
            number: row[table.columns.index(truth[number])]
            for table in project.sheets()
            for number, row in zip(table.ids.tolist(), table.probabilities, strict=True)
        }
        skipped |= set(sorted(ids, key=ease.__getitem__)[: len(ids) // 10])
        project.decide({n: "skip" if n in skipped else truth[n] for n in ids})
        project.learn()


def label_the_easiest_half(project: Project, truth: Truth) -> None:
    shown = ~column(project, "settled") & ~column(project, "audit")
    ids = column(project, "ids")[shown][np.argsort(column(project, "uncertainty")[shown])]
    project.decide({n: truth[n] for n in ids[: len(ids) // 2].tolist()}, how="bulk")
    project.learn()


def easy_ones_first(project: Project, truth: Truth) -> None:
    label_the_easiest_half(project, truth)
    follows(project, truth)


def easy_ones_after_the_draw(project: Project, truth: Truth) -> None:
    until_audits(project, truth)
    label_the_easiest_half(project, truth)
    follows(project, truth)


def easy_ones_after_the_audits(project: Project, truth: Truth) -> None:
    answer(project, truth, until_audits(project, truth))
    label_the_easiest_half(project, truth)
    follows(project, truth)


def adds_a_batch_late(project: Project, truth: Truth) -> None:
    """One of the images, held back and restained."""
    late = project.images()[-1]
    ids, pixels = project.sheet(late).ids.tolist(), project.plane(late).data * (1.15, 0.8, 0.9)
    outlines = project.outlines(ids)
    project.remove_images([late])
    follows(project, truth)
    image = project.add_image(Plane(pixels.clip(0, 255).astype(np.uint8)))
    added = sorted(project.add_outlines(image, outlines).instances)
    truth |= zip(added, map(truth.get, ids), strict=True)
    follows(project, truth)


REVIEWERS: dict[str, tuple[Callable[[Project, Truth], None], int]] = {
    **{f"follows, {count} images": (follows, count) for count in (1, 3, 8)},
    **{
        each.__name__.replace("_", " "): (each, 3)
        for each in (
            stops_halfway, skips_the_hardest, easy_ones_first, easy_ones_after_the_draw,
            easy_ones_after_the_audits, adds_a_batch_late,
        )
    },
}  # fmt: skip


def outcome(project: Project, truth: Truth) -> tuple[float, float]:
    """The share that is auto-accepted, and the share of the accepted that is left wrong.

    As in the promise, accepted labels that the reviewer then looked at count among the accepted.
    """
    auto, stored = column(project, "status") == Status.AUTO, column(project, "stored")
    looked_at = ~auto & (stored["accepted"] != 0) & ~column(project, "audit")
    wrong = column(project, "label")[auto] != [truth[n] for n in stored["id"][auto]]
    return auto.mean(), wrong.sum() / max(auto.sum() + looked_at.sum(), 1)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--set", default="nuclei")
    arguments.add_argument("--runs", type=int, default=20)
    arguments.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / options.set
        labels = prepare(folder, options.data / options.set)
        for name, (review, count) in REVIEWERS.items():
            found = []
            for run in range(options.runs):
                with copy_of(folder) as project:
                    images, truth = project.images(), dict(enumerate(labels.tolist()))
                    order = np.random.default_rng(run).permutation(len(images))
                    project.remove_images([images[place] for place in order[count:]])
                    shuffle_ranks(project, run)
                    begin(project, truth)
                    review(project, truth)
                    found.append(outcome(project, truth))
            accepted, wrong = np.array(found).T
            spread = wrong.std() / len(wrong) ** 0.5
            print(
                f"{name}: {accepted.mean():.0%} accepted, {wrong.mean():.1%} ± {spread:.1%} wrong",
                flush=True,
            )


if __name__ == "__main__":
    main()
