import pytest

from tests.agents.workers import Deployment
from tests.kafka_fixtures import broker, prefix  # noqa: F401


@pytest.fixture
def deployment(broker, prefix, tmp_path):  # noqa: F811
    deployment = Deployment(broker, prefix, tmp_path)
    yield deployment
    deployment.close()
