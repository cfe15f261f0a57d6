import json
import subprocess
import sys
import tracemalloc

import pytest

from pipeline.mapping import load_mapping
from pipeline.replay.lines import MAX_LINE_BYTES
from pipeline.replay.log import Log
from pipeline.replay.problems import Problems
from tests.pipeline.replay.logs import END, EXPORT, cycle, submit, write
from topics.errors import InputError
from topics.versions import FORMAT


def read(*paths, **options):
    """Each cycle as (pool, seconds, workloads), and the messages."""
    messages = []
    cycles = Log(paths, Problems(messages.append), **options).cycles()
    return [(c.pool, c.time / 1000, [entry.event.workload for entry in c.entries]) for c in cycles], messages


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *lines, name="log": write(tmp_path / name, *lines).name


def test_logs_merge_by_time_with_the_first_named_first(log):
    first = log(submit("a", 1), submit("b"), submit("c", "1970-01-01T00:00:03Z"), name="first")
    second = log(submit("x", 1), submit("y", 1, pool="east"), submit("z", 2), name="second")
    expected = [
        ("default", 1, ["a", "b", "x"]),
        ("east", 1, ["y"]),
        ("default", 2, ["z"]),
        ("default", 3, ["c"]),
    ]
    assert read(first, second) == (expected, [])


def test_a_log_saved_on_windows_reads_the_same(log, tmp_path):
    clean = log(submit("a", 1), submit("b", 2))
    lines = (tmp_path / clean).read_text().splitlines()
    (tmp_path / "saved").write_bytes(("\ufeff\r\n" + "\r\n \r\n".join(lines)).encode())
    assert read("saved") == read(clean)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(submit("a")).encode("utf-16"), "UTF-16"),
        (json.dumps([submit("a")], indent=1).encode(), "jq -c"),
        (b"{}\r{}", "CR alone"),
    ],
)
def test_a_file_that_is_no_log_gets_one_message(tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "log")


def test_bad_lines_are_named_and_spoil_nothing_else(log):
    path = log(
        "nonsense", "", [submit("a", 1), submit("b", gpu=-1), submit("c")], submit("d", "noon"), "[" * 5000
    )
    cycles, messages = read(path)
    assert cycles == [("default", 1, ["a", "c"])]
    assert [message.split(": ")[0] for message in messages] == ["log:1", "log:3", "log:4", "log:5"]
    assert "event 2: requests.gpu" in messages[1]


def test_a_cause_stays_on_one_line(log):
    _, [message] = read(log(submit("a", requests={"x\ny": "z"})))
    assert "\n" not in message


def test_an_overlong_line_is_refused_without_being_held(log):
    path = log("x" * (6 * MAX_LINE_BYTES), submit("a", 1))
    tracemalloc.start()
    cycles, messages = read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cycles == [("default", 1, ["a"])]
    assert messages == [f"log:1: the line is longer than {MAX_LINE_BYTES} bytes"]
    assert peak < 3 * MAX_LINE_BYTES


def test_late_events_apply_late_with_a_warning_unless_sorted(log):
    path = log(submit("a", 5), submit("b", 2), submit("c", 3))
    cycles, messages = read(path)
    assert cycles == [("default", 5, ["a", "b", "c"])]
    assert "line 2" in messages[0] and "--sort" in messages[0] and "2 events" in messages[1]
    assert read(path, sort=True) == ([("default", 2, ["b"]), ("default", 3, ["c"]), ("default", 5, ["a"])], [])


def dumped(topic, payload, **fields):
    return {"topic": topic, "partition": 0, "offset": 7, "ts": 4000, "payload": json.dumps(payload), **fields}


def test_a_kcat_dump_gives_types_times_and_headers(log):
    binary = {"ce_specversion": "1.0", "ce_id": "1", "ce_source": "/s", "ce_type": "com.x.workload-finished"}
    path = log(
        dumped(
            "prod.workload-submitted", [{"workload": "a"}, {"workload": "b"}], headers=["traceparent", "00-1"]
        ),
        dumped("anything", {"workload": "a", "time": 9}, headers=binary),
    )
    entries = Log([path], Problems(pytest.fail)).entries()
    assert [(type(e.event).__name__, e.time, e.event.traceparent) for e in entries] == [
        ("WorkloadSubmitted", 4000, "00-1"),
        ("WorkloadSubmitted", 4000, "00-1"),
        ("WorkloadFinished", 9000, None),
    ]


def test_a_line_may_be_a_cloud_event(log):
    envelope = {"specversion": "1.0", "id": "1", "source": "/s", "type": "workload-submitted"}
    path = log(envelope | {"time": "1970-01-01T00:00:08Z", "data": {"workload": "a"}})
    assert read(path) == ([("default", 8, ["a"])], [])


def test_a_mapping_translates_foreign_records_and_passes_ours(log):
    rules = log(
        "rules: [{topic: jobs, type: workload-submitted, fields: {workload: meta.id}}]", name="map.yaml"
    )
    path = log(dumped("jobs", {"meta": {"id": "a"}}), submit("b"), {"other": 1})
    cycles, [message] = read(path, mapping=load_mapping(rules))
    assert cycles == [("default", 4, ["a", "b"])]
    assert message.startswith("log:3: no rule")


def test_an_export_marks_its_own_cycles(log):
    path = log(EXPORT, cycle(5), submit("a", 99), cycle(5), submit("b"), cycle(2, "east"), END)
    assert read(path) == ([("default", 5, ["a"]), ("default", 5, ["b"]), ("east", 2, [])], [])


def test_checkpoint_rows_come_with_the_first_cycle(log):
    row = {"type": "row", "pool": "default", "key": "k", "value": "x" * MAX_LINE_BYTES}
    cycles = Log([log(EXPORT, row, cycle(1), cycle(2), END)], Problems(pytest.fail)).cycles()
    assert [each.rows for each in cycles] == [{"k": b"x" * MAX_LINE_BYTES}, None]


def test_an_export_that_is_cut_short_says_so_and_drops_its_last_cycle(log):
    cycles, [message] = read(log(EXPORT, cycle(1), submit("a"), cycle(2), submit("b")))
    assert cycles == [("default", 1, ["a"])]
    assert message.startswith("log:5: the export is cut short")


def test_another_release_warns_and_a_newer_format_is_refused(log):
    _, [message] = read(log(EXPORT | {"release": "0.0.1"}, END))
    assert "0.0.1" in message and "may decide differently" in message
    with pytest.raises(InputError, match=f"format {FORMAT + 1}"):
        read(log(EXPORT | {"format": FORMAT + 1, "release": {"new": "shape"}}, END))


def test_an_export_is_not_merged(log):
    with pytest.raises(InputError, match="--traffic"):
        read(log(EXPORT, END), log(submit("a"), name="other"))


def test_the_reader_imports_nothing_of_the_core():
    script = "import sys, pipeline.replay.log; print([m for m in sys.modules if 'core' in m.split('.')[1:2]])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
