import pytest

from topics.errors import InputError
from topics.events import EVENT_TYPES
from topics.names import TopicNames


def test_the_prefix_goes_before_every_name_as_it_is():
    names = TopicNames("ml_", {"journal": "log"}, extra_inputs=["theirs"])
    assert names.inputs == {"theirs": None, **{f"ml_{name}": name for name in EVENT_TYPES}}
    assert names.decisions == ("ml_assignment-decisions", "ml_match-decisions")
    assert (names.journal, names.dead_letters) == ("ml_log", "ml_dead-letters")


def test_a_topic_shared_by_event_types_implies_none():
    names = TopicNames("", dict.fromkeys(EVENT_TYPES, "events"))
    assert names.inputs == {"events": None}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"prefix": "a b"}, "Kafka allows"),
        ({"prefix": "x" * 240}, "Kafka allows"),
        ({"overrides": {"jornal": "j"}}, "'jornal' is unknown"),
        ({"overrides": {"state": "journal"}}, "two jobs"),
        ({"extra_inputs": ["match-decisions"]}, "two jobs"),
        ({"prefix": "p.", "shadow_prefix": "p."}, "shadow_prefix"),
        ({"shadow_prefix": "match-", "combined_decisions": True}, "would write match-decisions"),
    ],
)
def test_names_that_cannot_work_are_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        TopicNames(**options)
