import base64
import json

import msgspec
import pytest

from topics.checkpoints import decode_checkpoint_record
from topics.dead_letters import DeadLetter
from topics.journal import decode_journal_record
from topics.state import StateCodec, decode_progress
from topics.stored import MAX_RECORD_BYTES, NewerFormatError


@pytest.mark.parametrize(
    ("decode", "encode"),
    [
        (decode_journal_record, msgspec.msgpack.encode),
        (decode_checkpoint_record, msgspec.msgpack.encode),
        (decode_progress, msgspec.json.encode),
    ],
)
def test_a_newer_format_is_refused_by_name_whatever_its_layout(decode, encode):
    with pytest.raises(NewerFormatError, match="format 99"):
        decode(encode({"format": 99, "pool": ["another", "layout"]}))


def test_a_row_may_grow_past_a_record_and_shrink_again_across_restarts():
    topic = {}
    for size in (10, 3_500_000, 1_500_000, 0, 2_500_000, None):
        codec = StateCodec()
        codec.load(topic)
        value = None if size is None else bytes(range(250)) * (size // 250)
        topic |= codec.records("row", "pool", {"key": value})
        topic = {key: part for key, part in topic.items() if part is not None}
        assert all(len(part) <= MAX_RECORD_BYTES for part in topic.values())
        assert StateCodec().load(topic) == ({} if value is None else {("row", "pool"): {"key": value}})


@pytest.mark.parametrize("unit", [b"a", b"\x00", b"\xff", "é".encode()])
@pytest.mark.parametrize("count", [10, 1_000_000])
def test_a_dead_letter_keeps_the_start_of_any_bytes(unit, count):
    letter = DeadLetter(pool="p", topic="t", partition=0, offset=0, index=0, code="unreadable", cause="why")
    value = letter.encode_with(unit * count)
    fields = json.loads(value)
    kept = fields["original"].encode() if "original" in fields else base64.b64decode(fields["original_base64"])
    assert len(value) <= MAX_RECORD_BYTES
    assert kept and (unit * count).startswith(kept)
    assert fields.get("truncated", False) == (kept != unit * count) == (count > 10)
