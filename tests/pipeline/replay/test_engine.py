import pytest

from pipeline.replay.engine import Replay
from pipeline.replay.log import Log
from pipeline.replay.problems import Problems
from tests.pipeline.replay.logs import (
    END,
    EXPORT,
    checkpoint,
    configure,
    container,
    cycle,
    finish,
    node,
    queue,
    quota_only,
    submit,
    write,
)
from topics.codec import convert_event
from topics.times import parse_time


class Run:
    def __init__(self, path, config=None):
        self.messages = []
        log = Log([path], Problems(self.messages.append))
        self.replay = Replay(log.problems, config and convert_event(config).config, exported=log.exported)
        self.steps = list(self.replay.run(log.cycles()))
        self.decisions = [decision for step in self.steps for decision in step.outcome.decisions]

    def times(self, status):
        """(workload, seconds) of each such decision."""
        chosen = (each for each in self.decisions if type(each).__name__.lower() == status)
        return [(getattr(each, "workload", None), parse_time(each.time) / 1000) for each in chosen]


@pytest.fixture
def run(tmp_path):
    return lambda *lines, **options: Run(write(tmp_path / "log", *lines), **options)


def test_durations_end_work_between_events_and_after_the_last(run):
    result = run(
        quota_only(1), submit("a", 0, duration=10), submit("b", 1, duration=5), submit("c", 12, duration=0.5)
    )
    assert result.times("admitted") == [("a", 0), ("b", 10), ("c", 15)]
    assert result.times("finished") == [("a", 10), ("b", 15), ("c", 15.5)]


def test_an_ending_shares_the_cycle_of_its_time_and_comes_first(run):
    result = run(quota_only(1), submit("a", 0, duration=10), submit("low", 1), submit("high", 10, priority=1))
    assert result.times("admitted") == [("a", 0), ("high", 10)]
    ending, _ = result.steps[-1].events
    assert (ending.workload, ending.attempt) == ("a", result.decisions[0].seq)


def test_work_of_no_duration_ends_at_once(run):
    result = run(quota_only(1), submit("a", 3, duration=0), submit("b", duration=0))
    assert result.times("finished") == [("a", 3), ("b", 3)]


def test_a_preempted_run_loses_its_ending_and_starts_over(run):
    config = quota_only(1, preemption={"within_queue": "lower-priority"})
    result = run(config, submit("a", 0, duration=10), submit("urgent", 2, priority=1, duration=3))
    assert result.times("finished") == [("urgent", 5), ("a", 15)]
    assert [step.time for step in result.steps if step.events] == [0, 2000, 5000, 15_000]


def test_a_cancelled_workload_leaves_nothing_behind(run):
    result = run(
        quota_only(1),
        submit("a", 0, duration=10),
        finish("a", 2, outcome="cancelled"),
        submit("a", 3, duration=1),
        submit("b", 4, duration=1),
    )
    assert result.times("finished") == [("a", 2), ("b", 5)]
    pool = result.replay.pools["default"]
    assert pool.endings.next_time() is None and "a" not in pool.submissions


def test_a_repeat_does_not_change_the_duration_but_a_second_try_does(run):
    result = run(
        quota_only(1),
        submit("a", 0, duration=10),
        submit("b", 0, queue="missing", duration=99),
        submit("b", 0, duration=4),
        submit("b", 1, duration=77),
    )
    assert result.times("finished") == [("a", 10), ("b", 14)]
    assert result.replay.ignored.total() == 1 and not result.messages


def test_under_containers_each_task_runs_for_the_duration(run):
    result = run(configure(placement="containers"), submit("a", 0, count=2, duration=10), container("c", 1))
    assert result.times("matched") == [("a", 1), ("a", 11)]
    assert result.times("finished") == [("a", 21)]
    assert result.times("released") == [(None, 26)]


def test_adopted_work_counts_from_when_it_began(run):
    result = run(
        quota_only(1),
        submit("a", 100, duration=50, running={"since": 70}),
        submit("overdue", 100, duration=5, running={"since": 70}),
        submit("waits", 100, duration=50),
        submit("waits", 110, running={"since": 105}),
    )
    assert result.times("finished") == [("overdue", 100), ("a", 120), ("waits", 155)]


def test_starts_are_confirmed_only_for_work_with_a_duration(run):
    result = run(configure(start_timeout=5), node("n"), submit("timed", 0, duration=60), submit("untimed", 0))
    assert {name for name, _ in result.times("revoked")} == {"untimed"}
    assert ("timed", 60) in result.times("finished")


def test_a_start_that_waits_for_a_stop_is_confirmed_when_it_is_matched(run):
    queues = {"default": {"preemption": {"within_queue": "lower-priority"}}}
    config = configure(start_timeout=5, stop_timeout=20, queues=queues)
    result = run(
        config, node("n", gpu=1), submit("a", 0, duration=99), submit("urgent", 1, priority=1, duration=60)
    )
    assert ("urgent", 21) in result.times("matched")
    assert result.times("revoked") == [("a", 1)]


def test_pools_keep_their_own_decisions_and_share_one_time_order(run):
    logs = {
        pool: [quota_only(1, pool), *(submit(f"w{n}", n, pool=pool, duration=length) for n in range(9))]
        for pool, length in (("east", 2.5), ("west", 4))
    }
    together = run(*sorted(logs["east"] + logs["west"], key=lambda event: event["time"])).decisions
    assert [each.time for each in together] == sorted(each.time for each in together)
    for pool, lines in logs.items():
        assert [each for each in together if each.pool == pool] == run(*lines).decisions


def test_a_given_configuration_replaces_the_logs_with_one_notice(run):
    result = run(
        quota_only(1),
        submit("a", 0),
        submit("b", 0),
        quota_only(0) | {"time": 1},
        submit("c", 2),
        config=quota_only(3),
    )
    assert len(result.times("admitted")) == 3
    assert result.messages == ["note: the given configuration replaces the log's config-changed events."]


def test_a_refused_event_is_a_bad_line_even_beside_an_ending(run):
    broken = configure(queues={"default": queue(1, parent="missing")}) | {"time": 10}
    result = run(quota_only(1), submit("a", 0, duration=10), submit("b", 10), broken)
    [message] = result.messages
    assert "log:4: " in message and "missing" in message
    assert result.times("admitted") == [("a", 0), ("b", 10)]


def test_an_export_implies_no_endings_and_runs_no_timers_after_its_end(run):
    first = [
        EXPORT,
        cycle(0),
        configure(placement="containers"),
        submit("a", duration=1),
        container("c"),
        cycle(50),
        finish("a"),
    ]
    assert run(*first, END).times("finished") == [("a", 50)]
    assert run(*first, END).times("released") == []
    assert run(*first, cycle(99), END).times("released") == [(None, 55)]


def test_an_export_carries_on_from_its_checkpoint(run):
    before = [cycle(0), quota_only(1), submit("a"), submit("b")]
    after = [cycle(7), finish("a")]
    scheduler = run(EXPORT, *before, END).replay.pools["default"].scheduler
    resumed = run(EXPORT, *checkpoint(scheduler), *after, END)
    assert resumed.times("admitted") == [("b", 7)]
    assert resumed.decisions == run(EXPORT, *before, *after, END).decisions[-2:]
