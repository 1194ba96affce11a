import os

import pytest

from brewery.memory_file import memory_file


@pytest.fixture(params=["as built", "without os.memfd_create"], autouse=True)
def python(request, monkeypatch):
    if request.param != "as built":
        monkeypatch.delattr(os, "memfd_create", raising=False)


def test_it_is_in_memory_and_no_child_inherits_it():
    with open(fd := memory_file("test"), "r+b", buffering=0) as file:
        file.write(b"rows")
        assert (os.pread(fd, 9, 0), os.get_inheritable(fd)) == (b"rows", False)
        assert os.readlink(f"/proc/self/fd/{fd}").startswith("/memfd:test")


def test_a_refusal_is_an_os_error():
    with pytest.raises(OSError, match="Invalid argument"):
        memory_file("too long" * 100)
