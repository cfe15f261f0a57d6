from tests.agents.conftest import broker, deployment, prefix  # noqa: F401
