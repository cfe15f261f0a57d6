"""Driving one scheduler so that its decisions can be audited afterwards."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.session import expect
from pipeline.audit import AuditReport, audit, audit_steps
from pipeline.audit.reading import read_decisions
from pipeline.core.scheduler import Scheduler
from pipeline.replay.log import Log
from pipeline.replay.problems import Problems
from topics.config import Config
from topics.decisions import Decision
from topics.events import Event


def configure(**fields: Any) -> Config:
    return msgspec.convert(fields, Config)


def sharing(names: Iterable[str], resources: dict[str, Any], **policy: Any) -> dict[str, Any]:
    """Sibling queues that each have this guarantee, and may borrow from each other."""
    queue = {"parent": "all", "quotas": [{"flavor": "default", "resources": resources}], **policy}
    return {"all": {}, **dict.fromkeys(names, queue)}


class Driver:
    """Each cycle comes a millisecond after the last."""

    def __init__(self, config: Config) -> None:
        self.scheduler = Scheduler(config=config)
        self._config = config
        self._steps: list[Sequence[Event]] = []
        self._decisions: list[Decision] = []

    def cycle(self, events: Sequence[Event]) -> list[Decision]:
        self._steps.append(events)
        outcome = self.scheduler.cycle(len(self._steps), events)
        if outcome.refused or outcome.ignored:
            expect("events that changed nothing", outcome.refused + outcome.ignored, [])
        self._decisions += outcome.decisions
        return outcome.decisions

    def audit(self, **counts: int) -> None:
        """`counts` says how many decisions of a status there must be."""
        report = audit_steps(enumerate(self._steps, 1), self._decisions, config=self._config)
        verify(report, self._decisions, **counts)


def audit_files(log: Path, decisions_file: Path, config: Config | None = None, **counts: int) -> None:
    problems = Problems(lambda message: expect("the log", message, "no complaint"))
    events, decisions = Log([log], problems), list(read_decisions(decisions_file, problems))
    verify(audit(events.cycles(), decisions, config=config, exported=events.exported), decisions, **counts)


def verify(report: AuditReport, decisions: Sequence[Decision], **counts: int) -> None:
    """The auditor finds what is wrong, and the counts find work that was left waiting."""
    expect("audit findings", [str(finding) for finding in report.findings[:3]], [])
    expect("decisions audited", report.decisions, len(decisions))
    made = Counter(decision.__struct_config__.tag for decision in decisions)
    expect("decisions", {status: made[status] for status in counts}, counts)
