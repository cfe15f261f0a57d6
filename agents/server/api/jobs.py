"""Reading jobs."""

import asyncio
from contextlib import suppress
from typing import Any, Final

from msgspec.structs import asdict, replace

from agents.errors import NotFoundError, UnavailableError
from agents.server.access.permissions import may_act_on
from agents.server.api.routing import Call, Routes
from agents.server.history import details, jobs
from agents.server.history.rows import ACTIVE, JobRow, described
from agents.server.messages import JobChoice, JobDetail, JobPage, JobQuery
from agents.server.services import Services
from agents.telemetry.settings import Sampling
from agents.telemetry.trace_ids import TraceIds, parse_traceparent
from pipeline.explain.answers import Explanation
from topics.decisions import Pending
from topics.updates import Terms
from topics.words import suggest_or_list

routes = Routes()

_LIVE_SECONDS: Final = 1


@routes.get("/api/pools/{pool}/jobs")
async def list_jobs(call: Call, pool: str, query: JobQuery) -> JobPage:
    """A page of jobs, newest first."""
    server = call.server
    await server.check_pool(pool)
    page = await server.database.run(jobs.job_page, pool, query, server.cluster.now())
    if query.queue is not None and not page.jobs:
        await _check_queue(server, pool, query.queue)
    return page


async def _check_queue(server: Services, pool: str, queue: str) -> None:
    known = await server.database.run(jobs.queue_names, pool, queue)
    with suppress(UnavailableError, NotFoundError, TimeoutError):
        if queue not in known:
            config = await asyncio.wait_for(server.cluster.config(pool), _LIVE_SECONDS)
            known += config.queues
    if queue not in known:
        raise NotFoundError(
            f"there is no queue {queue} in pool {pool}; {suggest_or_list(queue, sorted({*known}))}"
        )


@routes.get("/api/pools/{pool}/jobs/{job}")
async def show_job(call: Call, pool: str, job: str, query: JobChoice) -> JobDetail:
    """One job or array, with its runs and timeline, and what the viewer may do to it."""
    server = call.server
    await server.check_pool(pool)
    found = await server.database.run(details.job_detail, pool, job, query, server.cluster.now())
    if found is None:
        found = await find_job(server, pool, job, query)
    detail, row = found
    if detail.state in ACTIVE and not query.brief:
        await _add_present(server, detail)
    if not may_act_on(call.viewer, detail.user):
        detail.annotations, detail.terms = {}, detail.terms and replace(detail.terms, command=None)
    elif server.replay is None and detail.state in ACTIVE:
        holds: list[Any] = ["release"] if detail.held else ["hold"] if detail.state == "waiting" else []
        detail.actions = ["cancel", *(["hold", "release"] if detail.members else holds), "update"]
    if (detail.members is None and row.id) or row.traceparent:
        detail.trace_id = _trace_id(server, detail, row)
    if detail.trace_id and server.options.trace_url:
        detail.trace_url = server.options.trace_url.replace("{trace_id}", detail.trace_id)
    return detail


@routes.get("/api/pools/{pool}/jobs/{job}/explanation")
async def explain_job(call: Call, pool: str, job: str) -> Explanation:
    """Why a job waits, when it may start, and what would start it.

    It can take several seconds. Only admins get the events of a fix, which may hold the whole configuration.
    """
    await call.server.check_pool(pool)
    answer = await call.server.cluster.explanation(pool, job)
    if call.viewer.role == "admin":
        return answer
    fixes, others = ([replace(fix, events=[]) for fix in each] for each in (answer.fixes, answer.config_fixes))
    return replace(answer, fixes=fixes, config_fixes=others)


async def find_job(server: Services, pool: str, name: str, choice: JobChoice) -> tuple[JobDetail, JobRow]:
    """As of now. That history lacks a job proves nothing while history is behind."""
    is_current = await server.catch_up()
    if found := await server.database.run(details.job_detail, pool, name, choice, server.cluster.now()):
        return found
    try:
        if choice.id is None and (found := await unrecorded(server, pool, name)):
            return found
    except NotFoundError:
        is_current = True
    if is_current:
        raise await no_such_job(server, pool, name)
    cause = server.history_problem or "try again in a moment"
    raise UnavailableError(f"history is behind, and does not have job {name} yet: {cause}")


async def no_such_job(server: Services, pool: str, name: str) -> NotFoundError:
    hint = await server.database.run(jobs.nearest_name, pool, name)
    return NotFoundError(f"there is no job {name} in pool {pool}" + (f"; {hint}" if hint else ""))


async def unrecorded(server: Services, pool: str, name: str) -> tuple[JobDetail, JobRow] | None:
    """A job that only the worker knows: history is behind, or has a gap.

    None if it has ended or the worker does not answer. NotFoundError is the worker's word that there is none.
    """
    try:
        status = await asyncio.wait_for(server.cluster.workload(pool, name), _LIVE_SECONDS)
    except (UnavailableError, TimeoutError):
        return None
    if status.status == "finished":
        return None
    row = jobs.row_of_status(status)
    return JobDetail(**asdict(jobs.as_job(row, pool, server.cluster.now()))), row


async def _add_present(server: Services, detail: JobDetail) -> None:
    """A `pending` decision is not repeated when only its figures change."""
    with suppress(UnavailableError, NotFoundError, TimeoutError):
        status = await asyncio.wait_for(server.cluster.workload(detail.pool, detail.workload), _LIVE_SECONDS)
        if status.status == detail.status:
            detail.reason, detail.cause = described(status.reasons)
        if status.time_limit is not None:
            detail.terms = replace(detail.terms or Terms(), time_limit=status.time_limit)
        if detail.members is not None and status.array and status.array.waiting:
            detail.members["waiting"] = status.array.waiting


def _trace_id(server: Services, detail: JobDetail, row: JobRow) -> str | None:
    if parent := parse_traceparent(row.traceparent):
        return f"{parent.trace_id:032x}"
    if server.deployment is None:
        return None
    first = Pending(pool=detail.pool, seq=0, time=detail.submitted, workload=row.workload, queue="", reasons=())
    return f"{TraceIds(server.deployment, Sampling(1, True)).root(first).trace_id:032x}"
