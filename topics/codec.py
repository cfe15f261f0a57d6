"""Bytes to events and decisions, and back. Every refusal is an InputError that names the field."""

import re
from hashlib import blake2b
from itertools import accumulate
from typing import Any, Final

import msgspec

from topics.additions import without_other_types
from topics.decisions import Decision
from topics.errors import InputError
from topics.events import EVENT_TYPES, Event
from topics.limits import MAX_EVENT_BYTES, MAX_NESTING
from topics.words import suggest

encode: Final = msgspec.json.Encoder().encode
"""JSON for other programs to read: events, decisions, exports and HTTP answers."""

cache_key: Final = msgspec.json.Encoder().encode
"""A hashable key for a value. It may change between releases, so never store or send one."""

decode_decision: Final = msgspec.json.Decoder(Decision).decode

_ANY_EVENT: Final = msgspec.json.Decoder(Event)
_BY_TOPIC: Final[dict[str | None, msgspec.json.Decoder[Any]]] = {
    name: msgspec.json.Decoder(kind) for name, kind in EVENT_TYPES.items()
}
# The fields in which null removes a value, so that it differs from leaving them out.
_CLEARABLE: Final = {
    name: {
        field
        for field, default in zip(kind.__struct_fields__[::-1], kind.__struct_defaults__[::-1], strict=False)
        if default is msgspec.UNSET
    }
    for name, kind in EVENT_TYPES.items()
}
_ARRAY: Final = msgspec.json.Decoder(list[msgspec.Raw])
_ALL_BUT_BRACKETS: Final = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)
_TOO_DEEP: Final = f"the event is nested more than {MAX_NESTING} levels deep"


def short_cache_key(value: object) -> bytes:
    """A digest of `cache_key`, for a value that may be long."""
    return blake2b(cache_key(value), digest_size=16).digest()


def split_record(record: bytes) -> list[bytes]:
    """The events of a Kafka record, still encoded, so that a bad one does not spoil the rest."""
    if record.lstrip()[:1] != b"[":
        return [record]
    try:
        return [bytes(event) for event in _ARRAY.decode(record)]
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise InputError(str(error)) from None


def check_size(event: bytes) -> bytes:
    if len(event) > MAX_EVENT_BYTES:
        raise InputError(f"the event has {len(event)} bytes, and the limit is {MAX_EVENT_BYTES}")
    return event


def decode_event(data: bytes, default_type: str | None = None) -> Event:
    """`default_type` is the type of an event that names none, as on that type's own topic."""
    check_size(data)
    if data.count(b"{") + data.count(b"[") > MAX_NESTING and _depth(data) > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    try:
        try:
            event: Event = _BY_TOPIC.get(default_type, _ANY_EVENT).decode(data)
        except msgspec.ValidationError:
            return convert_event(msgspec.json.decode(data), default_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(str(error)) from None
    return event


def parse_json(data: bytes) -> Any:
    """Any JSON within the limits on an event."""
    if _depth(check_size(data)) > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    return msgspec.json.decode(data)


def convert_event(fields: Any, default_type: str | None = None) -> Event:
    """Build an event from parsed JSON. Null mostly counts as absent and 3.0 as 3, as producers intend."""
    if not isinstance(fields, dict):
        raise InputError("an event must be a JSON object")
    name = fields.get("type") or default_type
    if not isinstance(name, str) or name not in EVENT_TYPES:
        raise InputError(_unknown_type(name))
    # In a configuration, null is a value: it means never.
    present = {key: value if key == "config" else tidied(value) for key, value in fields.items()}
    kind, clearable = EVENT_TYPES[name], _CLEARABLE[name]
    present = {key: value for key, value in present.items() if value is not None or key in clearable}
    try:
        try:
            return msgspec.convert(present, kind)
        except msgspec.ValidationError:
            return msgspec.convert(without_other_types(kind, present), kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def _drop_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def tidied(value: Any) -> Any:
    """Objects in lists are structs. Other objects are maps, where a null amount must stay an error."""
    if isinstance(value, list):
        items = (_drop_nulls(item) if isinstance(item, dict) else item for item in value)
        return [tidied(item) for item in items]
    if isinstance(value, dict):
        return {key: tidied(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _unknown_type(name: object) -> str:
    if name is None:
        return "the field `type` is missing"
    advice = suggest(str(name)[:60], EVENT_TYPES, f"it must be one of {', '.join(EVENT_TYPES)}", cutoff=0.6)
    return f"type: {name!r:.60} is unknown; {advice}"


def _depth(data: bytes) -> int:
    brackets = _ALL_BUT_BRACKETS.sub(b"", data)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
