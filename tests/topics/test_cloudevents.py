import base64
import json

import pytest

from topics.cloudevents import unwrap, wrap_decision
from topics.codec import decode_decision, encode
from topics.decisions import Drained, Matched
from topics.errors import InputError

TRACE = "00-" + "a" * 32 + "-" + "b" * 16 + "-01"
DATA = b'{"workload": "w"}'
CONTEXT = {"specversion": "1.0", "id": "1", "source": "/ci", "type": "org.example.workload-submitted"}
STRUCTURED = [("Content-Type", b"Application/CloudEvents+JSON; charset=UTF-8")]
MATCH = Matched(
    pool="a/b",
    seq=7,
    time="2030-01-01T00:00:00.000Z",
    workload="é",
    task="t/0",
    attempt=7,
    node="n",
    traceparent=TRACE,
)


def binary(**attributes):
    return [(f"ce_{name}", value.encode()) for name, value in (CONTEXT | attributes).items()]


def envelope(**members):
    return json.dumps(CONTEXT | members).encode()


@pytest.mark.parametrize(
    ("headers", "value"),
    [
        ([*binary(traceparent=TRACE), ("content-type", b"application/json")], DATA),
        (STRUCTURED, envelope(data={"workload": "w"}, traceparent=TRACE, retries=2)),
        (STRUCTURED + binary(), envelope(data_base64=base64.b64encode(DATA).decode(), traceparent=TRACE)),
        ([("traceparent", TRACE.encode()), ("empty", None)], envelope(data={"workload": "w"})),
    ],
)
def test_every_mode_gives_the_same_payload(headers, value):
    payload = unwrap(headers, value)
    assert (payload.data, payload.event_type, payload.traceparent) == (DATA, "workload-submitted", TRACE)


@pytest.mark.parametrize("value", [DATA, b'{"labels": {"specversion": "1"}}', b'["specversion"', b"\xff"])
def test_a_plain_record_passes_through(value):
    payload = unwrap([("content-type", b"text/plain"), ("other", b"\xff")], value)
    assert (payload.data, payload.event_type, payload.attributes) == (value, None, {})


def test_a_foreign_type_is_kept_and_implies_none_of_ours():
    payload = unwrap(binary(type="org.example.job.created"), DATA)
    assert (payload.event_type, payload.attributes["type"]) == (None, "org.example.job.created")


@pytest.mark.parametrize(
    ("headers", "value", "complaint"),
    [
        (binary(specversion="0.3"), DATA, "specversion"),
        (binary(id=""), DATA, "`id`"),
        (binary(), b"", "no data"),
        ([*binary(), ("content-type", b"application/avro")], DATA, "datacontenttype"),
        ([("content-type", b"application/cloudevents-batch+json")], b"[]", "content-type"),
        (STRUCTURED, envelope(), "no data"),
        (STRUCTURED, envelope(type=5, data={}), "`type`"),
        (STRUCTURED, envelope(data_base64="%"), "base64"),
        (STRUCTURED, b"{", "cannot be read"),
        pytest.param(STRUCTURED, b'{"data":' + b"[" * 100_000, "nested", id="deep"),
    ],
)
def test_a_broken_cloudevent_is_refused_by_attribute(headers, value, complaint):
    with pytest.raises(InputError, match=complaint):
        unwrap(headers, value)


@pytest.mark.parametrize("mode", ["off", "binary", "structured"])
@pytest.mark.parametrize("decision", [MATCH, Drained(pool="p", seq=1, time=MATCH.time, node="n")])
def test_a_decision_survives_the_round_trip(mode, decision):
    payload = unwrap(*wrap_decision(decision, mode))
    assert decode_decision(payload.data) == decision
    assert payload.traceparent == getattr(decision, "traceparent", None)


def test_the_attributes_identify_a_decision():
    headers, value = wrap_decision(MATCH, "binary", "ml.")
    assert value == encode(MATCH)
    assert {name: content.decode() for name, content in headers} == {
        "ce_specversion": "1.0",
        "ce_id": "7",
        "ce_source": "/ml.allotter/pools/a%2Fb",
        "ce_type": "allotter.match.matched",
        "ce_time": MATCH.time,
        "ce_subject": "é",
        "ce_traceparent": TRACE,
        "traceparent": TRACE,
        "content-type": "application/json",
    }
