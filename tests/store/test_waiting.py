"""Writing while another connection holds the store's lock."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from napari_mrhcp import STORE_NAME, BusyStoreError
from napari_mrhcp.store import database
from tests import blobs


@pytest.fixture
def other(blank):
    blobs.add(blank, 0)
    with closing(sqlite3.connect(blank.folder / STORE_NAME, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def test_a_write_that_waits_lets_other_threads_read(blank, other):
    with ThreadPoolExecutor(2) as pool:
        try:
            writing = pool.submit(blank.delete, [1])
            assert wait([writing], 0.1).not_done
            assert len(pool.submit(blank.stored_rows, [1, 2]).result(10)) == 2
        finally:
            other.rollback()
    assert writing.result().instances == {1}
    assert blank.stored_rows([1, 2])["id"].tolist() == [2]


def test_a_write_gives_up_in_the_end(blank, other, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0.05)
    with pytest.raises(BusyStoreError, match="another program"):
        blank.delete([1])
    other.rollback()
    assert blank.delete([1]).instances == {1}
