"""A replay into an upsert without `newer_by` loads a record, unless a later one may have had its key."""

import pytest

from brewery.manifest import load_job
from tests.incremental.test_replay import mend, rejects, replay

__all__ = ["replay"]
STORES = ["sqlite", "postgresql", "mysql", "mongodb", "opensearch"]
only_sqlite = pytest.mark.parametrize("target", ["sqlite"], indirect=True)


@pytest.fixture
def feed(nightly):
    """Each call is a run that loads one file. The table starts with the keys 1 and 2."""
    nightly.target.declared["load"] |= {"mode": "upsert", "key": "id"}
    nightly.declare(["cast: {mapping: {kegs: int}}"])

    def load(name, *records, is_kept=True):
        (nightly.folder / name).write_text("\n".join(["id,kegs", *records, ""]))
        nightly.job.run()
        if not is_kept:
            (nightly.folder / name).unlink()

    load("m.csv", "1,10", "2,20", is_kept=False)
    return load


def kegs(nightly):
    store = nightly.target.store
    nightly.target.ids()
    if hasattr(store, "documents"):
        return {int(each["id"]): each["kegs"] for each in store.documents()}
    return {int(id): int(kegs) for id, kegs in store.sql("SELECT id, kegs FROM $t")}


@pytest.mark.parametrize("target", STORES, indirect=True)
@pytest.mark.parametrize("is_kept", [True, False])
def test_an_update_is_loaded_if_no_load_has_run_since(nightly, feed, replay, is_kept):
    feed("b.csv", "1,one", "2,22", "3,three", is_kept=is_kept)
    mend(nightly.job, one="11", three="33")
    report = replay()
    assert (report.rows_written, kegs(nightly), rejects(nightly.job)) == (2, {1: 11, 2: 22, 3: 33}, [])
    assert any(note.startswith("1 record(s) replaced a stored row") for note in report.notes) != is_kept


@pytest.mark.parametrize("target", STORES, indirect=True)
@pytest.mark.parametrize(("is_kept", "first"), [(True, 11), (False, 10)])
def test_after_a_later_load_only_what_it_may_have_changed_waits(nightly, feed, replay, is_kept, first):
    feed("b.csv", "1,one", "2,two", "3,three")
    feed("a.csv", "2,29", is_kept=is_kept)
    mend(nightly.job, one="11", two="22", three="33")
    assert (replay().rows_rejected, kegs(nightly)) == (2 - is_kept, {1: first, 2: 29, 3: 33})


@only_sqlite
@pytest.mark.parametrize("files", [1, 2])
def test_a_later_record_that_was_replayed_first_stays(nightly, feed, replay, files):
    feed("b.csv", "1,one", "2,two", *["1,nine"] * (files == 1))
    if files == 2:
        feed("a.csv", "1,nine")
    mend(nightly.job, nine="19")
    replay()
    mend(nightly.job, one="11", two="22")
    assert (replay().rows_rejected, kegs(nightly)) == (1, {1: 19, 2: 22})


@only_sqlite
def test_a_reloaded_file_counts_as_later(nightly, feed, replay):
    nightly.declare(["cast: {mapping: {kegs: int}}"], on_change="reload")
    feed("b.csv", "1,one")
    feed("m.csv", "1,19")
    mend(nightly.job, one="11")
    assert (replay().rows_rejected, kegs(nightly)) == (1, {1: 19, 2: 20})


@only_sqlite
def test_a_job_that_is_not_incremental(nightly, feed, replay):
    nightly.target.store.sql("DROP TABLE _brewery_state")
    nightly.declare(["cast: {mapping: {kegs: int}}"], incremental=None)
    assert not load_job(nightly.job.path).source.incremental
    (nightly.folder / "c.csv").write_text("id,kegs\n2,29\n")
    feed("b.csv", "1,one", "2,two")
    mend(nightly.job, one="11", two="22")
    assert (replay().rows_rejected, kegs(nightly)) == (1, {1: 11, 2: 29})
