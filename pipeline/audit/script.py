"""One pool's decisions in order, and those that events have made due."""

from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from pipeline.audit.findings import AuditReport, Finding, Rule
from topics.decisions import Decision, Finished, Preempted, Rejected, Revoked
from topics.times import format_time, parse_time

_NEVER: Final = 1 << 62


class Due(NamedTuple):
    """A decision that follows from its cause, by the fields that the cause fixes."""

    status: str
    workload: str
    details: tuple[tuple[str, object], ...]

    def __str__(self) -> str:
        details = ", ".join(f"{name} {value}" for name, value in self.details if value is not None)
        return f"`{self.status}` for {self.workload} ({details})"


_FIXED: Final[dict[type, tuple[str, ...]]] = {
    Rejected: ("queue",),
    Finished: ("queue", "outcome"),
    Preempted: ("queue", "attempt", "by"),
    Revoked: ("task", "attempt", "node", "container"),
}


def due(kind: type[Rejected | Finished | Preempted | Revoked], workload: str, *values: object) -> Due:
    return Due(str(kind.__struct_config__.tag), workload, tuple(zip(_FIXED[kind], values, strict=True)))


def as_due(decision: Decision) -> Due | None:
    if not isinstance(decision, (Rejected, Finished, Preempted, Revoked)):
        return None
    return due(type(decision), decision.workload, *(getattr(decision, name) for name in _FIXED[type(decision)]))


class Script:
    def __init__(self, pool: str, decisions: Iterable[Decision], report: AuditReport) -> None:
        self.now = 0
        self.seq = 0
        self.owed: dict[Due, None] = {}
        self._pool = pool
        self._report = report
        self._rest = sorted(decisions, key=lambda decision: decision.seq)[::-1]
        self._written_time = ""
        self._next_time = _NEVER
        self._look()

    def start_after(self, seq: int) -> None:
        while self._rest and self._rest[-1].seq <= seq:
            self._rest.pop()
            self._report.outside += 1
        self.seq = seq
        self._look()

    def leave_the_rest(self) -> None:
        self.start_after(_NEVER)

    def next_time(self) -> int | None:
        return self._next_time if self._rest else None

    def peek(self) -> Decision | None:
        """The next decision, if its time has come."""
        return self._rest[-1] if self._rest and self._next_time <= self.now else None

    def ahead(self) -> Iterator[Decision]:
        """The decisions to come, from the next."""
        return reversed(self._rest)

    def take(self) -> None:
        decision = self._rest.pop()
        if decision.seq != self.seq + 1:
            self.accuse(decision, "sequence", f"it follows seq {self.seq}")
        if self._next_time < self.now:
            self.accuse(decision, "sequence", f"the time goes back from {format_time(self.now)}")
        self._report.decisions += 1
        self.seq = decision.seq
        while self._rest and self._rest[-1].seq == decision.seq:
            self.accuse(self._rest.pop(), "sequence", "its seq is repeated")
        self._look()

    def take_if_owed(self) -> bool:
        decision = self.peek()
        if decision is None or not self.owed or (key := as_due(decision)) not in self.owed:
            return False
        del self.owed[key]
        self.take()
        return True

    def accuse(self, decision: Decision, rule: Rule, message: str) -> None:
        subject = " ".join(getattr(decision, name, None) or "" for name in ("workload", "task")).strip()
        what = f"{decision.__struct_config__.tag} {subject}".strip()
        self._report.findings.append(
            Finding(self._pool, decision.seq, decision.time, rule, f"{what}: {message}")
        )

    def miss(self, rule: Rule, message: str) -> None:
        self._report.findings.append(Finding(self._pool, None, format_time(self.now), rule, message))

    def _look(self) -> None:
        if self._rest and self._rest[-1].time != self._written_time:
            self._written_time = self._rest[-1].time
            self._next_time = parse_time(self._written_time)
