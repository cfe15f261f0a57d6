"""Every release must open what each earlier format left in Kafka."""

import gzip
from pathlib import Path

import msgspec
import pytest

from agents.worker.scheduling.batch import Batch
from agents.worker.scheduling.partition import Partition
from pipeline.core.scheduler import Scheduler
from tests.agents.formats.generate import START, Fixture, facts_of, journal_record, outputs
from topics.checkpoints import decode_checkpoint_record, unpack_checkpoint
from topics.events import WorkloadFinished
from topics.journal import Entry, JournalRecord, Source
from topics.state import PROGRESS_KEY, Progress, decode_progress
from topics.versions import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def stored(request):
    path = Path(__file__).with_name(f"format-{request.param}.json.gz")
    return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Fixture)


def load(stored):
    latest = {key: value for key, value in dict(stored.topics["state"]).items() if value is not None}
    return Partition(outputs(), decode_progress(latest.pop(PROGRESS_KEY)), latest)


def test_the_state_opens_and_goes_on_deciding(stored):
    pools = load(stored).pools
    assert {name: facts_of(pools[name].scheduler) for name in stored.facts} == stored.facts
    decisions = pools["nodes"].scheduler.cycle(START + 60_000, [WorkloadFinished(workload="gang")]).decisions
    assert decisions[0].seq == stored.facts["nodes"]["seq"] + 1


def test_the_checkpoint_opens(stored):
    records = [decode_checkpoint_record(value) for _, value in stored.topics["checkpoints"]]
    pools = unpack_checkpoint([record.checkpoint for record in records if record.checkpoint])
    assert {name: facts_of(Scheduler.restore(name, pools[name].rows)) for name in stored.facts} == stored.facts
    assert [record.left_out.entries for record in records if record.left_out] == [[(7, 0)]]


def test_the_journal_is_read_and_its_marks_still_drop_repeats(stored):
    records = [journal_record(offset, value) for offset, (_, value) in enumerate(stored.topics["journal"])]
    fresh = Partition(outputs(), Progress(partitions=1, journal_id="", checkpointed_at=START), {})
    for partition, dead_letters in ((fresh, 3), (load(stored), 0)):
        batch = Batch(outputs())
        for record in records:
            partition.apply(record, batch)
        assert len(batch.outbox["dead-letters", 0]) == dead_letters
        assert bool(batch.decisions) == (partition is fresh)


@pytest.mark.parametrize(
    ("config", "expected"), [({}, 1), ({"format": 2}, 2), ({"format": 2, "queues": {"a": {"parent": "a"}}}, 1)]
)
def test_the_state_takes_the_format_of_what_is_applied_even_if_an_old_worker_journalled_it(config, expected):
    partition = Partition(outputs(), Progress(partitions=1, journal_id="", checkpointed_at=START), {})
    for offset, each in enumerate((config, {})):
        entry = Entry(offset, 0, msgspec.json.encode({"config": each}), "config-changed")
        unchecked = JournalRecord(pool="p", source=Source("in", "", 0), entries=[entry])
        partition.apply(journal_record(offset, msgspec.msgpack.encode(unchecked)), Batch(outputs()))
        assert partition.progress.format == expected
