"""Writing small logs."""

import json

from topics.versions import FORMAT, RELEASE

EXPORT = {"type": "export", "format": FORMAT, "release": RELEASE}
END = {"type": "end"}


def write(path, *lines):
    path.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines))
    return path


def submit(name, time=None, gpu=1, **fields):
    timed = {} if time is None else {"time": time}
    return {"type": "workload-submitted", "workload": name, "requests": {"gpu": gpu}, **timed, **fields}


def finish(name, time=None, **fields):
    return {"type": "workload-finished", "workload": name, "time": time, **fields}


def node(name, gpu=8, time=0, **fields):
    return {"type": "node-changed", "node": name, "allocatable": {"gpu": gpu}, "time": time, **fields}


def container(name, time=0):
    return {
        "type": "container-allocated",
        "container": name,
        "node": "n",
        "resources": {"gpu": 1},
        "time": time,
    }


def queue(gpu, **fields):
    return {"quotas": [{"flavor": "default", "resources": {"gpu": gpu}}], **fields}


def configure(pool="default", **config):
    return {"type": "config-changed", "time": 0, "pool": pool, "config": config}


def quota_only(gpu, pool="default", **queue_fields):
    return configure(pool, placement="none", queues={"default": queue(gpu, **queue_fields)})


def cycle(time, pool="default"):
    return {"type": "cycle", "pool": pool, "time": time}


def checkpoint(scheduler):
    rows = scheduler.rows().items()
    return [{"type": "row", "pool": scheduler.pool, "key": key, "value": value.decode()} for key, value in rows]
