"""The configuration pages stay true to the code."""

import re
from pathlib import Path

import pytest
from msgspec import to_builtins
from msgspec.structs import fields

from pipeline.core.scheduler import Scheduler
from pipeline.replay.engine import Replay
from pipeline.replay.log import Log
from pipeline.replay.problems import Problems
from topics.config import Section
from topics.decisions import Admitted, Pending
from topics.events import NodeChanged, WorkloadSubmitted

DOCS = Path(__file__).resolve().parents[3] / "docs"


def test_the_reference_has_a_row_for_every_key():
    rows = [line for line in (DOCS / "configuration.md").read_text().splitlines() if line.startswith("| `")]
    documented = {word for row in rows for word in re.findall(r"\w+", row.split("|")[1])}
    assert {
        field.name for section in Section.__subclasses__() for field in fields(section)
    } - documented == set()


@pytest.mark.parametrize("page", ["configuration.md", "kueue-and-yarn.md"])
def test_every_example_loads_without_a_warning(load, page):
    examples = re.findall(r"```(?:yaml|xml)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert len(examples) >= 3
    assert [warning for example in examples for warning in load(example).warnings] == []


@pytest.mark.parametrize(
    ("section", "story"),
    [
        (
            "Kueue",
            ["big admitted", "big preempted", "own admitted", "big pending", "own finished", "big admitted"],
        ),
        ("YARN", ["first admitted", "second pending", "first finished", "second admitted"]),
    ],
)
def test_a_first_replay_goes_as_the_page_tells(load, section, story):
    text = (DOCS / "kueue-and-yarn.md").read_text().partition(f"\n## {section}\n")[2]
    config, events = re.findall(r"```(?:yaml|xml|json)\n(.*?)```", text, re.DOTALL)[:2]
    Path("log.jsonl").write_text(events)
    steps = Replay(Problems(), load(config).config).run(Log(["log.jsonl"], Problems()).cycles())
    decisions = to_builtins([decision for step in steps for decision in step.outcome.decisions])
    told = [f"{each['workload']} {each['status']}" for each in decisions if each["type"] == "assignment"]
    assert told[:-1] == story


def test_the_fenzo_example_serves_tiers_in_order_and_keeps_idle_guarantees(load):
    text = (DOCS / "kueue-and-yarn.md").read_text().partition("\n## Fenzo\n")[2]
    scheduler = Scheduler(config=load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1]).config)
    wishes = {
        "report": ("reports", 20),
        "same-user": ("reports", 1),
        "most": ("workers", 400),
        "more": ("workers", 1),
    }
    events = [NodeChanged(node="n1", allocatable={"cpu": 1000})] + [
        WorkloadSubmitted(workload=name, queue=queue, user="u", requests={"cpu": cores})
        for name, (queue, cores) in wishes.items()
    ]
    decisions = scheduler.cycle(0, events).decisions
    assert [each.workload for each in decisions if isinstance(each, Admitted)] == ["most", "report"]
    waits = {each.workload: each.reasons[0].code for each in decisions if isinstance(each, Pending)}
    assert waits == {"same-user": "user-limit", "more": "insufficient-quota"}
