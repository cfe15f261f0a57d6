"""Bounds on what can be read at all. Limits that decide a workload's fate are configuration."""

from typing import Final

MAX_EVENT_BYTES: Final = 900_000  # leaves room for an envelope within Kafka's default 1 MiB
MAX_NESTING: Final = 64
MAX_NAME_LENGTH: Final = 512
MAX_LABELS: Final = 1024  # also taints, tolerations, selector keys and annotations
MAX_ANNOTATIONS: Final = 32_768  # characters in all, since every match repeats them
MAX_RESOURCES: Final = 256  # names in one request, node or container
MAX_SHORTAGES: Final = 256  # that one wait lists, so that its `pending` fits in a Kafka record
MAX_DEVICES: Final = 4096  # of one resource on one node
MAX_ADOPTED_DEVICES: Final = 262_144  # that the tasks of one workload are reported to run on
MAX_AMOUNT: Final = 2**63 - 1  # in bytes or thousandths
NO_LIMIT: Final = 10**18  # a quota of this much is there only to cover its resource
MAX_SECONDS: Final = 10**10  # the longest duration, about 317 years
MAX_ARRAY_SIZE: Final = 10_000_000
MAX_QUEUES: Final = 10_000
MAX_TREE_DEPTH: Final = 32
MAX_TOPOLOGY_LEVELS: Final = 16  # as in Kueue
MAX_DEPENDENCIES: Final = 10_000
MAX_WINDOWS: Final = 10_000
