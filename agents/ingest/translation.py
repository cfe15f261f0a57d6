"""Input records to journal records. A plain event is only read for its pool here, and decoded later."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final

import msgspec
from aiokafka import ConsumerRecord

from topics.cloudevents import unwrap
from topics.codec import decode_event, encode, split_record
from topics.dead_letters import MAX_CAUSE_LENGTH
from topics.errors import InputError
from topics.events import DEFAULT_POOL
from topics.journal import Entry, JournalRecord, Source
from topics.limits import MAX_EVENT_BYTES
from topics.selectors import Name

if TYPE_CHECKING:
    from pipeline.mapping import EventMapping

_CYCLE_EVENTS: Final = 500  # a cycle cannot be interrupted, so other pools wait for it
_CYCLE_BYTES: Final = 960_000
_ENTRY_OVERHEAD: Final = 100
_MAX_TRACEPARENT: Final = 512


class _Route(msgspec.Struct, gc=False):
    pool: Name = DEFAULT_POOL


_ROUTE: Final = msgspec.json.Decoder(_Route)


class Translator:
    def __init__(self, mapping: "EventMapping | None" = None, *, shadow: bool = False) -> None:
        self._mapping = mapping
        self._shadow = shadow

    def journal_records(
        self, source: Source, default_type: str | None, records: Sequence[ConsumerRecord]
    ) -> list[JournalRecord]:
        """In order within each pool. An input record's events share a cycle unless they are too large."""
        cycles: list[JournalRecord] = []
        filling: dict[str, JournalRecord] = {}
        sizes: dict[str, int] = {}
        for record in records:
            for index, (pool, entry) in enumerate(self._entries(record, default_type)):
                entry.index = index
                size = len(entry.data) + _ENTRY_OVERHEAD
                if entry.original is not None or entry.traceparent is not None:
                    size = _fit(entry)
                cycle = filling.get(pool)
                if (
                    cycle is None
                    or sizes[pool] + size > _CYCLE_BYTES
                    or (len(cycle.entries) >= _CYCLE_EVENTS and cycle.entries[-1].offset != entry.offset)
                ):
                    cycle = filling[pool] = JournalRecord(pool=pool, source=source, shadow=self._shadow)
                    cycles.append(cycle)
                    sizes[pool] = 0
                cycle.entries.append(entry)
                sizes[pool] += size
        return cycles

    def _entries(self, record: ConsumerRecord, default_type: str | None) -> Iterator[tuple[str, Entry]]:
        value, offset = record.value or b"", record.offset
        try:
            if not value:
                raise InputError("the record is empty")
            payload = unwrap(record.headers, value)
            parts = split_record(payload.data)
        except InputError as error:
            yield DEFAULT_POOL, _unreadable(offset, value, error)
            return
        event_type = (payload.attributes and payload.event_type) or default_type
        traceparent = payload.traceparent if len(payload.traceparent or "") <= _MAX_TRACEPARENT else None
        for part in parts:
            original = value if len(parts) == 1 and payload.data is not value else part
            try:
                if self._mapping is None:
                    routed = [(_pool_of(part, event_type), part)]
                else:
                    routed = _mapped(self._mapping, part, record.topic, event_type)
            except InputError as error:
                yield DEFAULT_POOL, _unreadable(offset, original, error)
                continue
            for pool, data in routed:
                sent = None if data is original else original
                yield pool, Entry(offset, 0, data, event_type, traceparent, sent)


def _pool_of(data: bytes, event_type: str | None) -> str:
    if len(data) <= MAX_EVENT_BYTES:
        try:
            return _ROUTE.decode(data).pool
        except (ValueError, RecursionError):
            pass
    return decode_event(data, event_type).pool  # which says what is wrong, unless the pool is just null


def _mapped(
    mapping: "EventMapping", part: bytes, topic: str, event_type: str | None
) -> list[tuple[str, bytes]]:
    if len(part) > MAX_EVENT_BYTES:
        raise InputError(f"the event has {len(part)} bytes, and the limit is {MAX_EVENT_BYTES}")
    try:
        fields = msgspec.json.decode(part)
        # The mapping knows our topics only by their usual names, and sees no CloudEvent's type.
        if isinstance(fields, dict) and event_type and not topic.endswith(event_type):
            fields.setdefault("type", event_type)
        routed = [(event.pool, encode(event)) for event in mapping.apply(fields, topic)]
    except Exception as error:  # whatever a record does to the mapping, it must not do so on every retry
        raise InputError(str(error) or repr(error)) from None
    if any(len(data) > MAX_EVENT_BYTES for _, data in routed):
        raise InputError(f"the mapped event is above the limit of {MAX_EVENT_BYTES} bytes")
    return routed


def _unreadable(offset: int, original: bytes, error: InputError) -> Entry:
    return Entry(offset, 0, b"", original=original, cause=str(error)[:MAX_CAUSE_LENGTH])


def _fit(entry: Entry) -> int:
    """Cut the original so that the entry fits a record of its own, and return the entry's size."""
    size = len(entry.data) + len(f"{entry.traceparent}{entry.cause}".encode()) + _ENTRY_OVERHEAD
    if entry.original is not None and len(entry.original) > _CYCLE_BYTES - size:
        end = _CYCLE_BYTES - size
        while end > _CYCLE_BYTES - size - 3 and entry.original[end] & 0xC0 == 0x80:  # inside a character
            end -= 1
        entry.original, entry.truncated = entry.original[:end], True
    return size + len(entry.original or b"")
