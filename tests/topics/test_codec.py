import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topics.codec import decode_event, encode, split_record
from topics.errors import InputError
from topics.events import EVENT_TYPES, NodeChanged, WorkloadSubmitted
from topics.limits import MAX_EVENT_BYTES, MAX_LABELS, MAX_NAME_LENGTH, MAX_NESTING


def submit(**fields):
    return decode_event(json.dumps({"workload": "w", **fields}).encode(), "workload-submitted")


def test_a_topic_gives_the_type_unless_the_event_names_its_own():
    assert submit() == WorkloadSubmitted(workload="w")
    assert submit(type="node-changed", node="n") == NodeChanged(node="n")


def test_unknown_fields_are_ignored_and_null_means_left_out():
    assert submit(colour="red", queue=None, pod_sets=[{"count": None}]) == submit(pod_sets=[{}])


def test_null_clears_an_estimate():
    event = decode_event(b'{"type": "workload-changed", "workload": "w", "estimate": null}')
    assert event.estimate is None


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"type": "workload-submited"}, "did you mean workload-submitted"),
        ({"workload": ""}, "workload"),
        ({"workload": "w" * (MAX_NAME_LENGTH + 1)}, "workload"),
        ({"priority": "high"}, "priority"),
        ({"count": 0}, "count"),
        ({"count": 2, "min_count": 3}, "min_count"),
        ({"duration": -1}, "duration"),
        ({"requests": {"cpu": "lots"}}, "requests.cpu"),
        ({"requests": {"cpu": None}}, "requests"),
        ({"requests": {"cpu": True}}, "requests"),
        ({"requests": {"gpu": 1.5}}, "requests.gpu"),
        ({"pod_sets": [{"requests": {"cpu": -1}}]}, r"requests.cpu.*pod_sets\[0\]"),
        ({"pod_sets": [{}, {}]}, "pod_sets"),
        ({"pod_sets": [{}], "count": 2}, "count"),
        ({"node_selector": {str(n): "" for n in range(MAX_LABELS + 1)}}, "node_selector"),
        ({"running": {"since": "noon"}}, "since"),
        ({"type": "config-changed", "config": {"placment": "none"}}, "placment"),
        ({"padding": "x" * MAX_EVENT_BYTES}, "the limit is"),
        ({"deep": json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)}, "nested"),
    ],
)
def test_a_refusal_names_the_field(fields, named):
    with pytest.raises(InputError, match=named):
        submit(**fields)


def test_brackets_in_text_are_not_nesting():
    assert submit(user='\\"[' * 150).user == '\\"[' * 150


def test_an_array_is_split_so_that_one_bad_event_spoils_no_other():
    assert split_record(b' [{"a": [1]}, 5]') == [b'{"a": [1]}', b"5"]
    assert split_record(b"{") == [b"{"]
    for broken in (b"[{}", b"[" * 100_000):
        with pytest.raises(InputError):
            split_record(broken)


FIELDS = sorted({field for kind in EVENT_TYPES.values() for field in kind.__struct_fields__})
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(list(EVENT_TYPES)), st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2))
def test_any_json_is_refused_cleanly_or_survives_a_round_trip(event_type, fields):
    needed = {
        "workload": "w",
        "node": "n",
        "container": "c",
        "resources": {},
        "config": {},
        "seq": 1,
        "tasks": [],
    }
    try:
        event = decode_event(json.dumps(needed | fields).encode(), event_type)
    except InputError:
        return
    assert decode_event(encode(event)) == event


@pytest.mark.parametrize("data", [b"", b"5", b"{", b"{}", b"\xff", b'{"workload": "\xff"}', b'{"type": {}}'])
def test_bytes_that_are_no_event_are_refused(data):
    with pytest.raises(InputError):
        decode_event(data, "workload-finished")


def test_a_whole_number_written_with_a_point_is_an_integer():
    event = decode_event(b'{"workload": "w", "priority": 10.0, "count": 2.0}', "workload-submitted")
    assert (event.priority, event.count) == (10, 2)
    with pytest.raises(InputError, match="count"):
        decode_event(b'{"workload": "w", "count": 2.5}', "workload-submitted")
