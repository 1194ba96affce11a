"""What is particular to incremental loads into partitions: above all, that a bucket's files appear one by one."""

import pytest

from brewery.errors import BreweryError, OutsideError
from brewery.storage.local.folder import LocalFolder
from brewery.storage.objects.folder import ObjectFolder


@pytest.fixture
def arrive(job, s3):
    destination = s3.destination("lake", mode="append")
    destination["load"]["partition_by"] = "id"
    job.write(source={"extract": {"table": "*.in.csv", "incremental": "files"}}, destination=destination)
    return lambda *ids: (job.path / f"{ids[0]}.in.csv").write_text("id,note\n" + "".join(f"{id},x\n" for id in ids))


def ids(s3):
    return sorted(int(name.split("/")[1].removeprefix("id=")) for name in s3.names() if name.startswith("lake/id="))


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("writes", range(4))
def test_a_run_that_is_cut_off_after_any_write_leaves_each_row_once(job, s3, arrive, writes, is_first):
    """From then on it can change nothing, not even to clear up, which is as if it had been killed."""
    arrive(0)
    if not is_first:
        job.run()
    arrive(1, 2)
    allowed = iter(range(writes))
    s3.rule = lambda request: "deny" * (request.method not in ("GET", "HEAD") and next(allowed, None) is None)
    with pytest.raises(BreweryError):
        job.run()
    s3.rule = lambda request: None
    job.run()
    assert (ids(s3), job.run().rows_written) == ([0, 1, 2], 0)


@pytest.mark.parametrize("has_uploaded", [False, True])
def test_a_slow_run_and_one_that_takes_over_leave_each_row_once(job, s3, arrive, monkeypatch, has_uploaded):
    def publish_beside_the_other(folder):
        if has_uploaded:
            publish(folder)
        arrive(3)
        assert job.command("run", "--workers", 1).returncode == 0
        if not has_uploaded:
            publish(folder)

    arrive(1, 2)
    publish = ObjectFolder.publish
    monkeypatch.setattr(ObjectFolder, "publish", publish_beside_the_other)
    if has_uploaded:
        assert job.run().rows_written == 2
    else:
        with pytest.raises(OutsideError, match="another run took over"):
            job.run()
    assert (ids(s3), job.run().rows_written) == ([1, 2, 3], 0)


def test_a_load_that_the_next_run_found_whole_stays_loaded(job, s3, arrive):
    arrive(1, 2)
    s3.rule = lambda request: "deny" * (request.method == "PUT" and len(ids(s3)) == 2)
    with pytest.raises(BreweryError):
        job.run()
    s3.rule = lambda request: None
    assert job.run().rows_written == 0
    s3._store.delete([name for name in s3.names() if name.startswith("lake/id=1/")])
    assert (job.run().rows_written, ids(s3)) == (0, [2])


def test_an_emptied_folder_is_loaded_again(job, s3, arrive):
    arrive(1)
    job.run()
    s3._store.delete([name for name in s3.names() if name.startswith("lake/")])
    assert (job.run().rows_written, ids(s3)) == (1, [1])


@pytest.mark.parametrize("target", ["partitions"], indirect=True)
def test_a_folder_that_a_kill_left_between_two_renames_is_not_taken_for_dropped(nightly):
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    path = nightly.target.path
    path.rename(LocalFolder(str(path), "lake")._previous)
    nightly.arrive("b.csv", 2)
    assert (nightly.job.run().rows_written, nightly.target.ids()) == (1, [1, 2])
