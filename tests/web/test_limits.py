"""Limits, waiting, and jobs that no worker takes."""

import itertools
import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.web.server import answer, bearer, marginals, problem

_seeds = itertools.count()


def fresh():
    return {"kind": "sample", "rows": 1, "seed": next(_seeds)}


@pytest.fixture
def post(idle_server, name):
    """With a token of the test's own."""
    headers = bearer(idle_server.store.create_token(name, "submit").token)
    return lambda path, body=None: idle_server.client(None).post(path, json=body, headers=headers)


def test_a_job_that_has_not_ended_is_accepted_then_cancelled_then_retried(idle_server, post):
    response = post("/v1/jobs?wait=0.05", {"model": "student", "operation": fresh()})
    job, location = answer(response, 202), response.headers["location"]
    assert job["state"] == "queued"
    assert answer(idle_server.client("read").get(location)) == job
    assert "queued" in problem(idle_server.client("read").get(f"{location}/rows"), 409, "conflict")
    assert answer(idle_server.client("read").get("/v1/status"))["queued"] >= 1
    assert idle_server.store.job(job["id"]).record().memory == 2**30

    problem(idle_server.client("submit").post(f"{location}/cancel"), 403, "forbidden")
    assert answer(post(f"{location}/cancel"))["state"] == "cancelled"
    assert answer(idle_server.client("write").post(f"{location}/cancel"))["state"] == "cancelled"
    again = answer(post(f"{location}/retry"), 202)
    assert idle_server.store.job(again["id"]).record().retry_of == job["id"]


def test_sizes_past_their_limits(idle_server, post):
    client = idle_server.client("write")
    assert "204,800" in problem(post("/v1/jobs", marginals(targets=["G"] * 60_000)), 413, "too_large")
    batch = {"model": "student", "operations": [fresh()] * 6}
    assert "limit is 5" in problem(post("/v1/jobs/batch", batch), 413, "too_large")
    problem(client.post("/v1/models/large/versions", content=b" " * 10_241), 413, "too_large")
    problem(client.put("/v1/case-sets/large", content=iter([b"D\n", b"Easy\n" * 3_000])), 413, "too_large")
    assert [each.name for each in idle_server.store.case_sets()] == ["pupils"]


@pytest.mark.parametrize(("role", "status"), [("submit", b"413"), (None, b"401")])
def test_a_large_body_is_refused_before_it_is_sent(idle_server, role, status):
    with socket.create_connection(("127.0.0.1", idle_server.port), timeout=60) as connection:
        connection.sendall(head("POST /v1/jobs", idle_server.tokens.get(role), f"Content-Length: {2**40}"))
        assert connection.recv(1024).split()[1] == status


def test_a_token_cannot_overfill_the_queue_even_from_many_threads(idle_server, post, name):
    def submit(_):
        return post("/v1/jobs", {"model": "student", "operation": fresh()})

    with ThreadPoolExecutor(10) as pool:
        responses = list(pool.map(submit, range(20)))
    assert sum(response.status_code == 202 for response in responses) <= 8
    while (refused := submit(None)).status_code == 202:
        pass
    assert idle_server.store.queued_jobs(name) == 8
    problem(refused, 429, "too_many_jobs")
    assert refused.headers["retry-after"] == "1"
    answer(idle_server.client("write").post("/v1/jobs", json={"model": "student", "operation": fresh()}), 202)

    idle_server.store.job(idle_server.store.jobs(author=name).jobs[0].id).cancel()
    answer(submit(None), 202)


def head(request, token, *headers):
    lines = [f"{request} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers, "", ""]
    return "\r\n".join(lines).encode()


def test_waiting_requests_hold_no_threads_and_no_connections(idle_server, postgres, post):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    job = answer(post("/v1/jobs", {"model": "student", "operation": fresh()}), 202)["id"]
    waiting = [socket.create_connection(("127.0.0.1", idle_server.port), timeout=200) for _ in range(1_000)]
    for connection in waiting:
        connection.sendall(head(f"GET /v1/jobs/{job}?wait=200", idle_server.tokens["read"], "Connection: close"))
    assert answer(idle_server.client("read").get(f"/v1/jobs/{job}?wait=0.1"))["state"] == "queued"

    process = psutil.Process(idle_server.process.pid)
    assert process.num_threads() < 40
    assert sum(each.raddr[1:] == (postgres.port,) for each in process.net_connections()) <= 21
    idle_server.store.job(job).cancel()
    for connection in waiting:
        with connection, connection.makefile("rb") as reply:
            assert json.loads(reply.read().partition(b"\r\n\r\n")[2])["state"] == "cancelled"


def test_readiness_follows_the_database(idle_server, postgres):
    client = idle_server.client("read")
    postgres.stop()
    try:
        answer(client.get("/health/live"))
        for path in ("/health/ready", "/v1/models"):
            assert str(postgres.port) not in problem(client.get(path), 503, "unavailable")
    finally:
        postgres.start()
    answer(client.get("/health/ready"))
