from contextlib import closing

import pytest

from brewery.coordinator.cluster.choice import open_executor
from brewery.wire.keys import create_key_file


@pytest.fixture(scope="session")
def key(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "key"
    create_key_file(path)
    return path


@pytest.fixture
def listener(key):
    with closing(open_executor(0, listen="tcp://127.0.0.1:0", key_file=key)) as cluster:
        yield cluster
