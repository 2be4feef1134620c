"""The life of one worker process."""

import logging
import os
import signal
import threading
from typing import Final

from pgmstore.store import Store

STOP_SIGNALS: Final = (signal.SIGTERM, signal.SIGINT)

_STUCK_SECONDS: Final = 3.0

log: Final = logging.getLogger("pgmstore")


def work(store: Store, queue: str, supervisor: int) -> None:
    """Work until told to stop, or orphaned, or stuck. The main thread stays free, to hear signals at once."""
    is_stopping = threading.Event()
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda *_: is_stopping.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    with store.working(threads=1) as worker:
        consumer = threading.current_thread()
        if broker_url := store.settings.broker_url:
            from pgmstore.worker.app import consume, make_app

            app = make_app(broker_url, queue, worker.wake)
            consumer = threading.Thread(target=consume, args=[app, worker.crew.name], daemon=True)
            consumer.start()
        while not is_stopping.wait(0.2) and os.getppid() == supervisor and consumer.is_alive():
            if worker.crew.seconds_stuck > _STUCK_SECONDS:
                log.warning("A computation did not stop when told to, so its process is being replaced.")
                return
