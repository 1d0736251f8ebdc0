"""The life of one supervised process: start, tell the supervisor, work, stop."""

import gc
import logging
import os
import pickle
import signal
import sys
import threading
import time

from laserscar_pacs.config import Settings
from laserscar_pacs.errors import LaserscarError
from laserscar_pacs.support import logs

READY = "ready"
STOP_SECONDS = 20  # after this, work in hand is left to its lease


def main(name: str) -> int:
    gc.disable()  # what starting makes lives for ever, so no collection needs to look at it
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us through the supervisor
    settings: Settings = pickle.load(sys.stdin.buffer)  # from our parent, never from a file
    to_supervisor = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library's stray print must not pass for our answer
    logs.configure(name, settings.log.level, settings.log.format == "json")
    started, stopping = threading.Event(), threading.Event()
    threading.Thread(target=_follow_supervisor, args=[started, stopping], daemon=True).start()

    def announce() -> None:
        if name != "scorer":  # it must be able to free the model that it has loaded
            gc.freeze()
        gc.enable()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        started.set()
        print(READY, file=to_supervisor, flush=True)

    from laserscar_pacs.service.parts import run

    try:
        run(name, settings, announce, stopping)
    except Exception as error:  # the traceback's own text could quote a header
        if started.is_set() or not isinstance(error, LaserscarError):
            logging.getLogger("laserscar_pacs").exception("failed")
        print(logs.describe(error), file=to_supervisor, flush=True)
        return 1
    return 0


def _follow_supervisor(started: threading.Event, stopping: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the supervisor closes the pipe, or dies
    stopping.set()
    if started.is_set():
        time.sleep(STOP_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
