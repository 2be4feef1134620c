"""The Celery application. Its one task is a wake-up, so losing or repeating a message does no harm."""

import os
from collections.abc import Callable
from typing import Final

from celery import Celery
from celery.app.trace import setup_worker_optimizations
from kombu.entity import Exchange, Queue

from pgmstore.jobs.waker import TASK_NAME, checked_broker_url, transport_options

_SOCKET_TIMEOUT: Final = 5.0


def make_app(broker_url: str, queue: str, wake: Callable[[], None]) -> Celery:
    """Call this only in a process of our own: it clears the variables that would override the settings."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("pgmstore", broker=checked_broker_url(broker_url), set_as_current=False, fixups=[])
    app.conf.update(
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options=transport_options(queue, _SOCKET_TIMEOUT),
        task_default_queue=queue,
        task_ignore_result=True,
        task_queues=[Queue(queue, Exchange(queue), routing_key=queue, no_ack=True)],
        worker_enable_remote_control=False,
    )

    @app.task(name=TASK_NAME, shared=False)
    def wake_up() -> None:
        wake()

    return app


def consume(app: Celery, name: str) -> None:
    """Run the worker in this thread. Its pool is the thread itself, so it takes a message only when it is free."""
    setup_worker_optimizations(app)  # as `celery worker` does: tasks are then looked up in this application
    app.WorkController(
        hostname=f"pgmstore@{name}",
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()
