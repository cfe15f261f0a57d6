"""docs/events.md keeps up with the structs."""

import re
from pathlib import Path
from typing import get_args

from topics import limits
from topics.dead_letters import DeadLetter
from topics.decisions import Decision
from topics.events import EVENT_TYPES, PodSet
from topics.reasons import MESSAGES, Reason
from topics.views import Demand, Usage

PAGE = (Path(__file__).parents[2] / "docs/events.md").read_text()
TERMS = set(re.findall(r"`([\w-]+)`", PAGE))


def test_every_field_and_reason_is_named():
    kinds = (*EVENT_TYPES.values(), *get_args(Decision), PodSet, Reason, Usage, Demand, DeadLetter)
    fields = {field for kind in kinds for field in kind.__struct_fields__}
    statuses = {kind.__struct_config__.tag for kind in get_args(Decision)}
    assert {*EVENT_TYPES, *MESSAGES, *fields, *statuses} - TERMS == set()


def test_every_limit_is_stated():
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in stated.items() if f"| {value:,} |" not in PAGE] == ["MAX_AMOUNT"]
