import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from allotter import ImportOptions, ImportReport, import_trace
from topics.codec import decode_event
from topics.times import parse_time


@dataclass
class Imported:
    path: Path
    report: ImportReport
    events: list

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    @property
    def jobs(self):
        return {event["workload"]: event for event in self.of("workload-submitted")}

    @property
    def nodes(self):
        return {event["node"]: event for event in self.of("node-changed")}

    @property
    def config(self):
        return self.of("config-changed")[0]["config"]

    def column(self, field):
        return [job.get(field) for job in self.jobs.values()]


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[3] / "examples/importing"


@pytest.fixture
def imported(tmp_path):
    """Imports files, given as paths or as their contents. Every log must be valid and in time order."""

    def run(format, *inputs, **options):
        paths = []
        for number, content in enumerate(inputs):
            paths.append(content if isinstance(content, Path) else tmp_path / f"in{number}")
            if not isinstance(content, Path):
                paths[-1].write_bytes(content if isinstance(content, bytes) else content.encode())
        out = tmp_path / "events.jsonl"
        report = import_trace(format, paths, out, ImportOptions(**options))
        lines = out.read_bytes().splitlines()
        times = [parse_time(decode_event(line).time) for line in lines]
        assert times == sorted(times)
        assert len(lines) == report.events.total()
        return Imported(out, report, [json.loads(line) for line in lines])

    return run
