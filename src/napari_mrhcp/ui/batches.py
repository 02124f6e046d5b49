"""Reporting work that was done on many images."""

from napari_mrhcp import Detected, Segmented
from napari_mrhcp.core.errors import Failure, MrhcpError
from napari_mrhcp.ui.session import Session


def report_batch(session: Session, result: Detected | Segmented) -> None:
    """Say what work on many images did, or why the first of them failed."""
    if result.failures:
        first, *others = result.failures
        error = first.error if isinstance(first, Failure) else MrhcpError(first)
        if others:
            error.problem += f" And {len(others):,} more failed."
        session.fail(error)
    else:
        session.say(str(result))
