"""A Python that was built for old systems, as conda-forge's is, lacks some calls. Here they are taken away."""

import os
from contextlib import closing

import pytest

from brewery.coordinator.cluster.cluster import Cluster
from brewery.system.linux import memory_file


@pytest.fixture(autouse=True)
def portable_python(monkeypatch):
    def posix_spawn(*arguments, spawn=os.posix_spawn, **options):
        if "setsid" in options:
            raise NotImplementedError
        return spawn(*arguments, **options)

    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(os, "posix_spawn", posix_spawn)


def test_a_job_runs(job):
    with closing(Cluster(1)) as cluster:
        assert job.write("a\nz\ny\n", "[sort: {by: a}]").result(executor=cluster) == "a\ny\nz\n"


def test_a_memory_file_is_in_memory_and_no_child_inherits_it():
    with open(fd := memory_file("test"), "rb"):
        assert (os.readlink(f"/proc/self/fd/{fd}"), os.get_inheritable(fd)) == ("/memfd:test (deleted)", False)


def test_a_refusal_is_an_os_error():
    with pytest.raises(OSError, match="Invalid argument"):
        memory_file("too long" * 100)
