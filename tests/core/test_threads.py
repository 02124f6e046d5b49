import threading
import time
from functools import partial

import pytest

from napari_mrhcp import Cancelled, MrhcpError
from napari_mrhcp.core.progress import silent
from napari_mrhcp.core.threads import run_all, started


def test_jobs_overlap_and_answer_in_order_on_the_callers_thread():
    meeting, reports = threading.Barrier(2, timeout=10), []

    def job(number, progress):
        progress("Working", 0.5)
        meeting.wait()
        return number

    def note(message, share):
        reports.append((threading.current_thread(), message, share))

    assert list(run_all([partial(job, number) for number in range(4)], note)) == [0, 1, 2, 3]
    shares = [1 / 8, 3 / 8, 5 / 8, 7 / 8]
    assert set(reports) == {(threading.current_thread(), "Working", share) for share in shares}


def test_cancelling_stops_the_running_jobs_and_starts_no_more():
    begun, ended = [], []

    def endless(progress):
        begun.append(1)
        try:
            while True:
                progress("Working", None)
                time.sleep(0.005)
        finally:
            ended.append(1)

    def cancel(message, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        list(run_all([endless] * 50, cancel))
    assert len(begun) == len(ended) <= 3


def test_a_failure_is_its_own_jobs_alone():
    def fail(progress):
        raise MrhcpError("bad")

    waiting = started([fail, lambda progress: "fine"])
    with pytest.raises(MrhcpError, match="bad"):
        next(waiting)(silent)
    assert next(waiting)(silent) == "fine"
