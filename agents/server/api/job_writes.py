"""Submitting, cancelling, holding, releasing and updating jobs."""

import asyncio
from contextlib import suppress
from typing import Any, Final

from agents.errors import NotFoundError, UnavailableError
from agents.server.access import permissions
from agents.server.api.bodies import as_event, schema_of
from agents.server.api.jobs import find_job, no_such_job, show_job, unrecorded
from agents.server.api.routing import Call, Routes
from agents.server.api.sending import CHECK_SECONDS, send
from agents.server.errors import RefusedError, UnknownOutcomeError
from agents.server.history import details
from agents.server.messages import JobChoice, JobDetail, Written
from topics.arrays import split_member
from topics.config import Config
from topics.errors import InputError
from topics.events import DEFAULT_POOL, TasksReported, WorkloadChanged, WorkloadFinished, WorkloadSubmitted
from topics.words import counts, some

routes = Routes()

_JOB: Final = "/api/pools/{pool}/jobs/{job}"
_SUBMISSION: Final = schema_of("Submission", WorkloadSubmitted, permissions.SET_BY_SERVER)
_CHANGE: Final = schema_of("JobChange", WorkloadChanged, permissions.SET_BY_SERVER | {"workload"})
_MOST_CHECKED: Final = 20  # dependencies


@routes.add("POST", "/api/pools/{pool}/jobs", body_schema=_SUBMISSION)
async def submit_job(call: Call, pool: str, body: dict[str, Any]) -> Written:
    """Submit a job, and say whether it started or why it waits.

    The body is a `workload-submitted` event. Without `workload`, the server names the job.
    """
    server, viewer = call.live, call.viewer
    permissions.check_not_the_servers(body)
    own = {"pool": pool, "user": viewer.name, "groups": viewer.groups}
    name = {} if body.get("workload") is not None else {"workload": f"job-{call.request_id[:10]}"}
    event = as_event(WorkloadSubmitted, body | own | name)
    permissions.check_fields(viewer, body, permissions.USER_SUBMISSION_FIELDS)
    if split_member(event.workload) is not None or event.workload in (".", ".."):
        raise InputError(
            "workload: a name like id[3] is for an array's members, and . and .. cannot be in a URL"
        )
    try:
        await server.check_pool(pool)
    except NotFoundError:  # a pool exists only from its first event, which this may be
        if pool != DEFAULT_POOL and (server.cluster.pools or viewer.role != "admin"):
            raise
    permissions.check_submission(viewer, await _config(call, event), event)
    answer = await send(call, "job submit", event.workload, event)
    is_current = await _describe(call, pool, event.workload, answer)
    is_repeat = answer.result == "ignored"
    if answer.job is None:
        answer.message = f"{event.workload} {'was submitted before' if is_repeat else 'is submitted'}"
    else:
        before = "was submitted before, and " if is_repeat else ""
        answer.message = f"{event.workload} {before}{_standing(answer.job)}"
    with suppress(UnavailableError):  # the write has been applied, and must not seem to have failed
        for each in event.after[:_MOST_CHECKED] if is_current else ():
            awaited = each if isinstance(each, str) else each.workload
            if not await server.database.run(details.job_detail, pool, awaited, JobChoice(brief=True), 0):
                answer.warnings.append(
                    f"it waits for a job to be submitted: {await no_such_job(server, pool, awaited)}"
                )
    return answer


@routes.add("POST", f"{_JOB}/cancel")
async def cancel_job(call: Call, pool: str, job: str) -> Written:
    """End a job or a whole array, whether it waits or runs."""
    await _check_owner(call, pool, job)
    answer = await send(call, "job cancel", job, WorkloadFinished(pool=pool, workload=job, outcome="cancelled"))
    await _describe(call, pool, job, answer)
    is_other = answer.job is not None and answer.job.state in ("succeeded", "failed")
    if answer.job is not None and (answer.result == "ignored" or (is_other and answer.job.members is None)):
        answer.message = f"{job} had already ended: it {_standing(answer.job)}"
    elif answer.result == "applied":
        answer.message = f"{job} is cancelled"
    return answer


@routes.add("POST", f"{_JOB}/hold")
async def hold_job(call: Call, pool: str, job: str) -> Written:
    """Keep a job from starting. A run goes on."""
    return await _change(call, "hold", pool, job, {"held": True})


@routes.add("POST", f"{_JOB}/release")
async def release_job(call: Call, pool: str, job: str) -> Written:
    """Lift a hold."""
    return await _change(call, "release", pool, job, {"held": False})


@routes.add("PATCH", _JOB, body_schema=_CHANGE)
async def update_job(call: Call, pool: str, job: str, body: dict[str, Any]) -> Written:
    """Change a job. The body has the fields of a `workload-changed` event."""
    permissions.check_not_the_servers(body, "workload")
    if not body:
        raise InputError("body: it names nothing to change")
    return await _change(call, "update", pool, job, body)


async def _change(call: Call, action: str, pool: str, job: str, fields: dict[str, Any]) -> Written:
    await _check_owner(call, pool, job)
    event = as_event(WorkloadChanged, fields | {"pool": pool, "workload": job})
    permissions.check_fields(call.viewer, fields, permissions.USER_CHANGE_FIELDS)
    permissions.check_change(call.viewer, await _config(call, event), event)
    answer = await send(call, f"job {action}", job, event)
    if answer.result == "ignored":
        raise RefusedError(f"job {job} has already finished", "already-finished")
    await _describe(call, pool, job, answer)
    done = {"hold": "is held", "release": "is released", "update": "is updated"}[action]
    is_plain = answer.job is None or (action == "hold" and answer.job.state == "waiting")
    answer.message = f"{job} {done}" + ("" if is_plain or not answer.job else f", and {_standing(answer.job)}")
    return answer


async def _check_owner(call: Call, pool: str, job: str) -> None:
    """Nothing is sent for a name that is not known, since cancelling it would use the name up."""
    server = call.live
    await server.check_pool(pool)
    is_known = True
    try:
        status = await asyncio.wait_for(server.cluster.workload(pool, job), CHECK_SECONDS)
        if status.status != "finished":
            permissions.check_owner(call.viewer, job, status.user)
            return
    except NotFoundError:
        is_known = False
    except (UnavailableError, TimeoutError):
        pass
    found, _ = await find_job(server, pool, job, JobChoice(brief=True))
    permissions.check_owner(call.viewer, job, found.user)
    if not is_known or found.state == "rejected":  # the name is free, and someone else may take it
        raise RefusedError(f"job {job} is over: it {_standing(found)}", "already-finished")


async def _config(call: Call, event: WorkloadSubmitted | WorkloadChanged) -> Config:
    """The configuration in force or, while the worker cannot be asked, the last that was seen."""
    worker, pool = call.live.cluster, event.pool
    if not permissions.needs_config(call.viewer, event):
        return Config()
    try:
        try:
            return await asyncio.wait_for(worker.config(pool), CHECK_SECONDS)
        except NotFoundError:
            # This event changes nothing, but as the pool's first it makes the worker seed the configuration.
            await call.live.writer.request(pool, TasksReported(pool=pool, seq=0, tasks=(), nodes=()))
            return await asyncio.wait_for(worker.config(pool), CHECK_SECONDS)
    except (UnavailableError, UnknownOutcomeError, TimeoutError) as error:
        if pool in worker.last_configs:
            return worker.last_configs[pool]
        cause = str(error) or "the worker does not answer"
        raise UnavailableError(
            f"nothing was sent, since the queue and priority cannot be checked: {cause}"
        ) from None


async def _describe(call: Call, pool: str, job: str, answer: Written) -> bool:
    """Add the job to the answer, and say whether history is up to date.

    The write has been applied, so a failure to read the job must not look like a failure of the write.
    """
    answer.workload, is_current = job, False
    with suppress(UnavailableError, NotFoundError):
        if is_current := await call.server.catch_up():
            answer.job = await show_job(call, pool, job, JobChoice())
        elif found := await unrecorded(call.server, pool, job):
            answer.job = found[0]
    return is_current


def _standing(job: JobDetail) -> str:
    if job.state == "waiting" and job.reason.startswith("it waits "):
        return job.reason.removeprefix("it ")
    if job.state == "waiting":
        return f"waits: {job.reason}" if job.reason else "waits"
    if job.state == "running" and job.members is not None:
        return f"has started: {counts(job.members)}"
    if job.state == "running":
        nodes = job.runs[-1].nodes if job.runs else []
        return (
            f"is admitted, but {job.reason}"
            if job.reason
            else "has started" + (f" on {some(nodes, 4)}" if nodes else "")
        )
    ending = job.state if job.state in ("succeeded", "failed") else f"was {job.state}"
    return f"{ending}: {job.reason}" if job.reason else ending
