"""Fixtures for tests against a real broker. Import them into a folder's conftest.py."""

import uuid

import pytest

from devtools.kafka import Cluster

_CLUSTER = pytest.StashKey()


@pytest.fixture(scope="session")
def broker(pytestconfig, tmp_path_factory):
    """The address of a broker that all tests share, so none may stop it."""
    # Each conftest.py that imports this fixture gets its own copy, so the broker is kept with the run.
    if _CLUSTER not in pytestconfig.stash:
        cluster = pytestconfig.stash[_CLUSTER] = Cluster(tmp_path_factory.mktemp("kafka")).__enter__()
        pytestconfig.add_cleanup(cluster.__exit__)
    return pytestconfig.stash[_CLUSTER].address()


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:8]}."
