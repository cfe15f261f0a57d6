"""What must hold once the faults are over. Each check is an assertion that names what differs."""

import subprocess
from collections import Counter, defaultdict

import msgspec

from tests.bus import allotter_command
from tests.chaos.traffic import identity


class _Place(msgspec.Struct):
    pool: str
    seq: int


_place = msgspec.json.Decoder(_Place).decode


def visible_decisions(deployment):
    """Each pool's decisions as bytes, in order. No `seq` is missing or repeated, or late on its topic."""
    pools = defaultdict(dict)
    for topic in ("assignment-decisions", "match-decisions"):
        last = Counter()
        for record in deployment.records(topic):
            place = _place(record.value())
            assert place.seq > last[place.pool] and place.seq not in pools[place.pool], f"{place} came again"
            pools[place.pool][place.seq], last[place.pool] = record.value(), place.seq
    for pool, found in pools.items():
        assert max(found) == len(found), f"pool {pool} has a gap in seq"
    return {pool: [found[seq] for seq in sorted(found)] for pool, found in pools.items()}


def check_inputs(traffic, export, deployment):
    """Each event was applied once, each bad record is one dead letter, and nothing else is there."""
    with export.open("rb") as lines:
        events = (event for event in map(msgspec.json.decode, lines) if "-" in event["type"])
        applied = Counter(identity({"pool": "default", **event}) for event in events)
    seeds = Counter({(pool, "config-changed", None): 1 for pool, _, _ in applied})
    lost, extra = traffic.sent - applied, applied - traffic.sent - seeds
    assert not lost, f"{lost.total()} events were lost, such as {list(lost)[:5]}"
    assert not extra, f"{extra.total()} events were repeated or invented, such as {list(extra)[:5]}"
    letters = deployment.values("dead-letters")
    places = sorted((letter["topic"], letter["partition"], letter["offset"]) for letter in letters)
    assert places == sorted(traffic.bad), [letter["cause"] for letter in letters]


def check_replay(decisions, export, folder):
    replayed = folder / "replayed.jsonl"
    _run("replay", export, "--out", replayed)
    counts = Counter()
    with replayed.open("rb") as lines:
        for line in lines:
            place = _place(line)
            counts[place.pool] += 1
            assert decisions[place.pool][place.seq - 1 : place.seq] == [line.rstrip()], (
                f"{place} differs: {line}"
            )
    assert counts == {pool: len(found) for pool, found in decisions.items()}


def check_audit(decisions, export, folder):
    visible = folder / "decisions.jsonl"
    with visible.open("wb") as lines:
        lines.writelines(decision + b"\n" for found in decisions.values() for decision in found)
    _run("audit", export, "--decisions", visible)


def held_by_decisions(traffic, decisions):
    """Cores by pool, kind and name, added up from the decisions alone."""
    held = Counter()
    for pool, found in decisions.items():
        queues, nodes = {}, {}
        for decision in map(msgspec.json.decode, found):
            workload = decision.get("workload")
            if decision["status"] == "admitted":
                queues[workload] = decision["queue"]
            elif decision["status"] == "matched":
                nodes[workload] = decision["node"]
            elif decision["status"] in ("preempted", "finished"):
                queues.pop(workload, None)
                nodes.pop(workload, None)
        for workload, queue in queues.items():
            user, cpu = traffic.requests[workload]
            for kind, name in (
                ("queue", queue),
                ("queue", "all"),
                ("user", user),
                ("node", nodes.get(workload)),
            ):
                if name is not None:
                    held[pool, kind, name] += cpu
    assert held
    return held


def check_usage(held, usages, where):
    shown = +Counter({(u["pool"], u["kind"], u["name"]): u["used"].get("cpu", 0) for u in usages})
    assert shown == held, f"{where}: too much {shown - held}, too little {held - shown}"


def _run(*arguments):
    done = subprocess.run(allotter_command(*arguments), capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
