"""Jobs: the list, and one job with its progress, its result and where that came from."""

from datetime import datetime
from itertools import islice
from typing import Any, Final

from fastapi import Response

from pgmstore.database.jobs.records import STATES, State
from pgmstore.jobs.job import Job
from pgmstore.web import submitting
from pgmstore.web.pages.rendering import PageNumber, redirect, render, slice_of, url, utc
from pgmstore.web.routes import Routes
from pgmstore.web.service import Call

route = Routes("Jobs", pages=True)

_PER_PAGE: Final = 50
_VARIABLES_PER_PAGE: Final = 48
_SHOWN_ROWS: Final = 100
_SHOWN_CASES: Final = 10
_SHOWN_COLUMNS: Final = 60


@route("GET /jobs", "read")
def jobs_page(
    call: Call,
    model: str | None = None,
    state: State | None = None,
    author: str | None = None,
    tag: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    cursor: str | None = None,
) -> Response:
    store = call.store
    found = store.jobs(
        model,
        state=state,
        author=author,
        tag=tag,
        since=utc(since),
        until=utc(until),
        limit=_PER_PAGE,
        cursor=cursor,
    )
    progress = {job.id: store.job(job.id).progress() for job in found.jobs if job.state == "running"}
    return render(call, "jobs", found=found, progress=progress, status=store.status(), states=STATES)


@route("GET /jobs/{id}", "read", slow=True)
def job_page(call: Call, id: str, page: PageNumber = 1) -> Response:
    job = call.store.job(id)
    view, record = job.view(), job.record()
    is_live = view.state in ("queued", "running")
    response = render(
        call,
        "job",
        view=view,
        record=record,
        is_live=is_live,
        has_worker=not is_live or bool(call.store.status().workers),
        result=_result(job, record.kind, page) if view.result else None,
    )
    if is_live:
        response.headers["Refresh"] = "2"
    return response


@route("POST /jobs/{id}/cancel", "submit")
def cancel_job(call: Call, id: str) -> Response:
    job = call.store.job(id)
    submitting.cancel(call, job)
    return redirect(url("jobs", job.id))


@route("POST /jobs/{id}/retry", "submit")
def retry_job(call: Call, id: str) -> Response:
    return redirect(url("jobs", submitting.retry(call, call.store.job(id)).id))


def _result(job: Job[Any], kind: str, page: int) -> dict[str, Any]:
    """What the template needs to show a result of this kind. Most show as the table that they print as."""
    if kind == "marginals":
        posteriors = job.result()
        return {"posteriors": posteriors, "names": slice_of(list(posteriors), page, _VARIABLES_PER_PAGE)}
    if kind == "impact":
        return {"impact": job.result()}
    result, count = job.result(), _SHOWN_CASES if kind in ("bulk", "sample") else _SHOWN_ROWS
    header, *rows = (row[:_SHOWN_COLUMNS] for row in islice(result.rows(), count + 2))
    return {
        "summary": getattr(result, "summary", None),
        "header": header,
        "rows": rows[:count],
        "is_cut": len(rows) > count or len(header) == _SHOWN_COLUMNS,
    }
