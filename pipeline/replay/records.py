"""The events on one line of a log: an event, an array of them, or a Kafka record as `kcat -J` prints it."""

from collections.abc import Iterator
from typing import Any, Final, Protocol

import msgspec

from topics.codec import decode_event, encode, split_record
from topics.errors import InputError
from topics.events import EVENT_TYPES, Event


class Mapper(Protocol):
    def apply(self, record: object, topic: str | None = None) -> list[Event]: ...


class _DumpedRecord(msgspec.Struct):
    topic: str
    partition: int
    payload: Any
    ts: int = -1
    headers: list[str | None] | dict[str, str | None] = []


_DUMPED: Final = msgspec.json.Decoder(_DumpedRecord)


def read_line(line: bytes, mapping: Mapper | None) -> Iterator[Event | InputError]:
    """Refusals are yielded, so that a bad event does not spoil the rest of its array."""
    try:
        record = _DUMPED.decode(line)
    except (ValueError, RecursionError):
        yield from _read_value(line, None, mapping)
        return
    if record.payload is None:  # a tombstone
        return
    value = record.payload.encode() if isinstance(record.payload, str) else encode(record.payload)
    for event in _read_value(value, record.topic, mapping):
        if not isinstance(event, InputError) and event.time is None and record.ts >= 0:
            event.time = record.ts / 1000
        yield event


def _read_value(value: bytes, topic: str | None, mapping: Mapper | None) -> Iterator[Event | InputError]:
    default_type = next((name for name in EVENT_TYPES if topic and topic.endswith(name)), None)
    try:
        parts = split_record(value)
    except InputError as error:
        yield error
        return
    for index, part in enumerate(parts):
        try:
            if mapping is None:
                yield decode_event(part, default_type)
            else:
                yield from mapping.apply(msgspec.json.decode(part), topic)
        except (ValueError, RecursionError) as error:
            yield InputError(f"event {index + 1}: {error}" if len(parts) > 1 else str(error))
