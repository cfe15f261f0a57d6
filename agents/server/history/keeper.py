"""Keeps history up with the bus, and starts again from the database after any failure."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Final, TypeVar

from aiokafka.errors import KafkaError
from sqlalchemy import Connection as Transaction

from agents.bus.records import wall_clock
from agents.errors import BrokerError, NotFoundError, UnavailableError
from agents.server.history.database import Database
from agents.server.history.feed import Batch, Feed
from agents.server.history.recovery import reconcile
from agents.server.history.rows import PositionRow
from agents.server.history.store import FencedError, Store, commit_count, stored_positions
from agents.server.worker_api import REFRESH_SECONDS, WorkerApi
from agents.settings import Connection
from topics.errors import InputError
from topics.times import to_millis

log = logging.getLogger("agents.server.history")

_T = TypeVar("_T")
_RETRY_SECONDS: Final = 1
_TAKE_OVER_SECONDS: Final = 5
_GUARANTEE_SECONDS: Final = 30
_PRUNE_SECONDS: Final = 3600


class Keeper:
    def __init__(
        self, settings: Connection, database: Database, worker: WorkerApi, retention: float | None
    ) -> None:
        self.problem: str | None = None
        self._settings = settings
        self._database = database
        self._worker = worker
        self._retention = retention
        self._feed: Feed | None = None
        self._turn = asyncio.Lock()
        """The store is changed in a thread, by one task at a time."""
        self._sampled: dict[str, tuple[float, str]] = {}
        """By pool: when its guarantees were last recorded, and the time of its latest cycle then."""

    async def run(self) -> None:
        while True:
            try:
                await self._keep()
            except* (BrokerError, KafkaError, UnavailableError, InputError, TimeoutError) as errors:
                self._report(str(errors.exceptions[0]) or "Kafka does not answer")
            except* Exception:
                log.exception("history failed")
                self.problem = "it failed; the server's log has the cause"
                await asyncio.sleep(10 * _RETRY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)

    async def catch_up(self, seconds: float) -> bool:
        """Whether history has, within that time, all that was decided before the call."""
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(seconds):
                while self._feed is None:  # after a failure it is opened again within a second
                    await asyncio.sleep(0.02)
                ends = await self._feed.ends()
                while not await self._has_reached(ends):
                    await asyncio.sleep(0.02)
                return True
        return False

    def sample_soon(self, pool: str) -> None:
        self._sampled.pop(pool, None)

    async def _keep(self) -> None:
        store = await self._database.run(Store)
        async with Feed.open(self._settings, store) as feed:
            self._feed = feed
            self._sampled.clear()
            topic = self._settings.names().updates
            lack = f"there is no topic {topic}, so tasks that end before their gang are charged until its end"
            self._report(None if feed.has_updates else lack)
            try:
                # Whatever opening the feed has changed is committed with positions that agree with it.
                await self._record(store, await feed.poll())
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._follow(store, feed))
                    tasks.create_task(self._compare_with_worker(store, feed))
                    if self._retention is not None:
                        tasks.create_task(self._prune(store, self._retention))
            except* FencedError:
                log.info("another server writes this history, so this one only reads it")
                await self._stand_by(feed)
            finally:
                self._feed = None

    async def _follow(self, store: Store, feed: Feed) -> None:
        committed: list[PositionRow] = []
        while True:
            batch = await feed.poll()
            if batch.pools or batch.positions != committed:
                await self._record(store, batch)
                committed = batch.positions

    async def _record(self, store: Store, batch: Batch) -> None:
        await self._change(store, lambda: batch.record(store), batch.positions)

    async def _change(
        self, store: Store, change: Callable[[], None], positions: Iterable[PositionRow] = ()
    ) -> None:
        def commit(transaction: Transaction) -> None:
            change()
            store.commit(transaction, positions)

        async with self._turn:
            await self._database.run(commit)

    async def _has_reached(self, ends: list[PositionRow]) -> bool:
        stored = await self._database.run(stored_positions)
        offsets = {(row.topic_id, row.topic, row.partition): row.next_offset for row in stored}
        return all(offsets.get((end.topic_id, end.topic, end.partition), 0) >= end.next_offset for end in ends)

    async def _stand_by(self, feed: Feed) -> None:
        """Until there is something to record and the other server has stopped recording."""
        while True:
            commits, ends = await self._database.run(commit_count), await feed.ends()
            await asyncio.sleep(_TAKE_OVER_SECONDS)
            await feed.check_topics()
            if commits == await self._database.run(commit_count) and not await self._has_reached(ends):
                return

    async def _compare_with_worker(self, store: Store, feed: Feed) -> None:
        while True:
            await feed.check_topics()
            for pool, status in self._worker.pools.items() if self._worker.problem is None else ():
                await self._sample_guarantees(store, pool, status.time)
                await self._mend_gap(store, feed, pool, status.seq)
            await asyncio.sleep(REFRESH_SECONDS)

    async def _sample_guarantees(self, store: Store, pool: str, latest_cycle: str) -> None:
        """No decision tells of a change of guarantee."""
        when, cycle = self._sampled.get(pool, (None, ""))
        if when is not None and (cycle == latest_cycle or time.monotonic() < when + _GUARANTEE_SECONDS):
            return
        try:
            await self._worker.config(pool)
            queues = (await self._worker.queues(pool)).queues
        except (UnavailableError, NotFoundError):
            return
        self._sampled[pool] = time.monotonic(), latest_cycle
        own = [(each.name, each.parent, each.guaranteed) for each in queues]
        await self._change(store, lambda: store.recorder(pool).guarantee(own, wall_clock()))

    async def _mend_gap(self, store: Store, feed: Feed, pool: str, decided: int) -> None:
        async with self._turn:
            recorder = store.recorder(pool)
        # A gap shows when a later decision is read. If all have expired, only the worker can tell.
        if recorder.pool.seq < decided and await feed.has_expired_decisions() and await self.catch_up(1):
            await self._change(store, lambda: recorder.note_gap(decided, wall_clock()))
            feed.skip_to(pool, recorder.pool.doubtful_through)
        last_lost = recorder.pool.doubtful_through
        if last_lost < 0 or not await self.catch_up(1):
            return
        recorder.ended = set()
        try:
            live = await self._worker.workloads(pool)
        except (UnavailableError, NotFoundError):
            pass
        else:
            if await self.catch_up(10):
                await self._change(store, lambda: reconcile(recorder, live, last_lost))
        recorder.ended = None

    async def _prune(self, store: Store, retention: float) -> None:
        while True:
            async with self._turn:
                has_more = await self._database.run(store.prune, wall_clock() - to_millis(retention))
            await asyncio.sleep(0 if has_more else min(_PRUNE_SECONDS, retention))

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            log.warning("history: %s", problem or "it is being written again")
        self.problem = problem
