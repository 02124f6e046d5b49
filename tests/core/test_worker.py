import os

import pytest

from napari_mrhcp import Cancelled, MrhcpError
from napari_mrhcp.core import worker


def test_the_child_lasts_until_it_is_cancelled():
    def cancel(message, share):
        raise Cancelled

    child = worker.run("os:getpid")
    assert child != os.getpid()
    with pytest.raises(MrhcpError, match="reserved"):
        worker.run("napari_mrhcp.core.taxonomy:clean_name", "skip")
    assert worker.run("os:getpid") == child
    with pytest.raises(Cancelled):
        worker.run("time:sleep", 3600, progress=cancel)
    assert worker.run("os:getpid") != child


def test_a_dead_child_is_reported_and_replaced():
    with pytest.raises(MrhcpError, match="died"):
        worker.run("os:_exit", 1)
    events = []
    worker.run("napari_mrhcp.core.worker:emit", 7, on_event=events.append)
    assert events == [7]
