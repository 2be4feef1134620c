"""The baseline for jobs: a Celery task that does nothing, on a worker with two processes."""

import os
import subprocess
import sys
from contextlib import contextmanager

from celery import Celery

from tests.workers import ROOT

app = Celery("plain", set_as_current=False)


@app.task(name="nothing")
def nothing():
    return None


@contextmanager
def plain_worker(redis_url):
    """Redis is both its broker and where its results go."""
    urls = {"CELERY_BROKER_URL": redis_url, "CELERY_RESULT_BACKEND": redis_url}
    command = [sys.executable, "-m", "celery", "--app", __name__, "--quiet", "worker", "--concurrency", "2"]
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    with subprocess.Popen([*command, *quiet], env=os.environ | urls, cwd=ROOT, stdout=subprocess.DEVNULL) as worker:
        try:
            with Celery(broker=redis_url, backend=redis_url, set_as_current=False) as client:
                client.send_task("nothing").get(timeout=60)
                yield lambda: client.send_task("nothing")
        finally:
            worker.terminate()
