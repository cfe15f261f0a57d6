from tests.kafka_fixtures import broker, prefix  # noqa: F401
