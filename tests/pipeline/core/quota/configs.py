"""Short ways to write a configuration with one flavor."""

import msgspec

from topics.config import Config


def queue(parent=None, *, settings=None, **resources):
    quotas = [{"flavor": "f", "resources": resources}] if resources else []
    return {"parent": parent, "quotas": quotas, **(settings or {})}


def config_of(queues, **settings):
    return msgspec.convert({"queues": queues, **settings}, Config)
