"""`allotter job`."""

import time
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated, Any, Final, get_args

import typer

from agents.server.messages import MOST_PER_PAGE, Job, JobDetail, JobPage, State
from allotter.cli import values
from allotter.cli.job_submit import submit
from allotter.cli.options import AsJson, PoolName, TokenFile
from allotter.cli.remote import HttpError, NotFoundError, UnreachableError
from allotter.cli.server_client import (
    UNKNOWN_OUTCOME,
    RequestId,
    Server,
    ServerUrl,
    command_group,
    new_key,
    show_written,
)
from allotter.cli.terminal import console, print_json, printable, say
from topics.arrays import split_member
from topics.errors import InputError
from topics.words import some, suggest_or_list

job = command_group("Submit, follow and change jobs, through a server.")
job.command(context_settings={"allow_interspersed_args": False})(submit)

JobId = Annotated[str, typer.Argument(metavar="ID", help="A job, an array or one of its members.")]

_MOST_ARRAYS: Final = 10
_LONGEST_PAUSE: Final = 2
_PATIENCE_SECONDS: Final = 300


@job.command("list")
def list_(
    context: typer.Context,
    state: Annotated[
        list[str] | None,
        typer.Option("--state", metavar="STATE", help=f"One of {', '.join(get_args(State))}. Repeatable."),
    ] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only your own.")] = False,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    queue: Annotated[str | None, typer.Option(help="Only this queue's.")] = None,
    search: Annotated[str | None, typer.Option(help="Only those with this in their name.")] = None,
    array: Annotated[str | None, typer.Option(metavar="ID", help="Only this array's members.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 50,
    pool: PoolName = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
    token_file: TokenFile = None,
) -> None:
    """List jobs, newest first, including those that have ended."""
    states = [each.strip().lower() for given in state or () for each in given.split(",")]
    if wrong := next((each for each in states if each not in get_args(State)), None):
        raise typer.BadParameter(f"{wrong}: {suggest_or_list(wrong, get_args(State))}", param_hint="--state")
    if mine and user is not None:
        raise typer.BadParameter("give --mine or --user, not both")
    server = Server(context, url, token_file)
    home, whose = server.pool(pool), server.status.viewer.name if mine else user
    query: dict[str, Any] = {"state": states, "user": whose, "queue": queue, "search": search, "array": array}
    jobs: list[Job] = []
    before = None
    while pool or server.status.pools:
        size = min(limit - len(jobs), MOST_PER_PAGE)
        page = server.ask(JobPage, "api", "pools", home, "jobs", limit=size, before=before, **query)
        jobs, before = jobs + page.jobs, page.next
        if before is None or len(jobs) == limit:
            break
    if server.status.history_problem:
        say(f"warning: history may be out of date: {server.status.history_problem}")
    if as_json:
        print_json(jobs)
        return
    from allotter.cli.job_views import jobs_table
    from allotter.cli.tables import show_table

    show_table(console(), jobs_table(home, jobs, _unlisted(server, home, jobs), has_more=before is not None))


def _unlisted(server: Server, pool: str, jobs: list[Job]) -> dict[str, int]:
    members = (split_member(each.workload) for each in jobs if each.finished is None)
    counts = {}
    for name in list(dict.fromkeys(member[0] for member in members if member))[:_MOST_ARRAYS]:
        with suppress(NotFoundError):
            counts[name] = server.ask(JobDetail, "api", "pools", pool, "jobs", name, brief=True).unlisted
    return counts


@job.command()
def show(
    context: typer.Context,
    name: JobId,
    pool: PoolName = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
    token_file: TokenFile = None,
) -> None:
    """Show a job's state, runs and timeline. If it waits, also say what would start it."""
    server = Server(context, url, token_file)
    home = _pool_with(server, pool, name)
    detail = server.ask(JobDetail, "api", "pools", home, "jobs", name)
    if as_json:
        print_json(detail)
        return
    from allotter.cli.job_views import show_explanation, show_job
    from pipeline.explain.answers import Explanation

    show_job(console(), detail)
    if detail.state == "waiting":
        try:
            show_explanation(
                console(), server.ask(Explanation, "api", "pools", home, "jobs", name, "explanation")
            )
        except InputError as error:
            say(f"warning: there is no estimate of its start: {error}")


@job.command()
def wait(
    context: typer.Context,
    name: JobId,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Give up after this long, and exit with 3.")
    ] = None,
    pool: PoolName = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
    token_file: TokenFile = None,
) -> None:
    """Wait for a job or array to end. Exits with 0 if it succeeded, and otherwise with 1."""
    deadline = time.monotonic() + (float("inf") if timeout is None else values.seconds(timeout, "--timeout"))
    server = Server(context, url, token_file)
    path, detail = _first_answer(server, pool, name, min(deadline, time.monotonic() + _PATIENCE_SECONDS))
    heard, pause = time.monotonic(), 0.1
    while detail.finished is None:
        if time.monotonic() >= min(deadline, heard + _PATIENCE_SECONDS) or server.status.replay:
            say(f"error: the outcome is unknown: {name} was still {detail.state} when the server last answered")
            raise typer.Exit(UNKNOWN_OUTCOME)
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(pause * 1.2, _LONGEST_PAUSE)
        try:
            detail, heard = server.ask(JobDetail, *path, brief=True), time.monotonic()
        except UnreachableError:
            pass  # a server that restarts must not fail a pipeline
        except HttpError as error:
            if error.status < 500 and error.status != 429:
                raise
    if as_json:
        print_json(server.ask(JobDetail, *path))
    else:
        print(printable(f"{name}: {detail.state}" + (f": {detail.reason}" if detail.reason else "")))
    raise typer.Exit({"succeeded": 0, "lost": UNKNOWN_OUTCOME}.get(detail.state, 1))


def _first_answer(
    server: Server, pool: str | None, name: str, deadline: float
) -> tuple[tuple[str, ...], JobDetail]:
    """The job's path and state. A short job can end before history has heard of it."""
    while True:
        try:
            path = ("api", "pools", _pool_with(server, pool, name), "jobs", name)
            return path, server.ask(JobDetail, *path, brief=True)
        except HttpError as error:
            if error.status != HTTPStatus.SERVICE_UNAVAILABLE:
                raise
            if time.monotonic() >= deadline:
                say(f"error: the outcome is unknown: {error}")
                raise typer.Exit(UNKNOWN_OUTCOME) from None
        time.sleep(max(0, min(_LONGEST_PAUSE, deadline - time.monotonic())))


def _action(action: str, help: str) -> None:
    @job.command(action, help=help)
    def act(
        context: typer.Context,
        names: Annotated[list[str], typer.Argument(metavar="ID...", help="Jobs, arrays or their members.")],
        pool: PoolName = None,
        as_json: AsJson = False,
        url: ServerUrl = None,
        token_file: TokenFile = None,
        request_id: RequestId = None,
    ) -> None:
        server, key, status = Server(context, url, token_file), request_id or new_key(), 0
        for name in names:
            try:
                home = _pool_with(server, pool, name)
                show_written(server.write("POST", "pools", home, "jobs", name, action, key=key), as_json)
            except InputError as error:
                if isinstance(error, UnreachableError) or getattr(error, "status", None) in (401, 429):
                    raise  # the rest would fare no better
                say(f"error: {error}")
                status = 1
        raise typer.Exit(status)


_action("cancel", "End jobs or whole arrays, whether they wait or run.")
_action("hold", "Keep jobs from starting. A run goes on.")
_action("release", "Lift a hold.")


@job.command()
def update(
    context: typer.Context,
    name: JobId,
    priority: Annotated[int | None, typer.Option(help="Higher is more urgent.")] = None,
    priority_class: Annotated[str | None, typer.Option(help="A priority by its name.")] = None,
    queue: Annotated[str | None, typer.Option(help="Move it, while it waits.")] = None,
    time_limit: Annotated[str | None, typer.Option(metavar="DURATION", help="From the run's start.")] = None,
    estimate: Annotated[str | None, typer.Option(metavar="DURATION", help="`none` removes it.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many tasks, if it waits or is elastic.")] = None,
    pool: PoolName = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
    token_file: TokenFile = None,
    request_id: RequestId = None,
) -> None:
    """Change a job's priority, queue, time limit, estimate or size."""
    given = {"priority": priority, "priority_class": priority_class, "queue": queue, "count": count}
    fields: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    if time_limit is not None:
        fields["time_limit"] = values.seconds(time_limit, "--time-limit")
    if estimate is not None:
        fields["estimate"] = None if estimate.lower() == "none" else values.seconds(estimate, "--estimate")
    if not fields:
        raise typer.BadParameter("say what to change, such as with --priority 5")
    server = Server(context, url, token_file)
    home = _pool_with(server, pool, name)
    show_written(server.write("PATCH", "pools", home, "jobs", name, body=fields, key=request_id), as_json)


def _pool_with(server: Server, given: str | None, name: str) -> str:
    if given is not None or len(server.status.pools) < 2:
        return server.pool(given)
    homes, errors = [], []
    for each in server.status.pools:
        try:
            server.ask(JobDetail, "api", "pools", each.pool, "jobs", name, brief=True)
            homes.append(each.pool)
        except NotFoundError as error:
            errors.append(error)
    if len(homes) > 1:
        raise InputError(f"the pools {some(homes)} each have a job {name}; choose one with --pool")
    if not homes:
        nowhere = InputError(f"there is no job {name} in any pool")
        raise next((error for error in errors if "did you mean" in str(error)), nowhere)
    return homes[0]
