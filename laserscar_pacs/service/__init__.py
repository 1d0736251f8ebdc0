"""The running node: a supervisor, and the processes that it keeps alive.

It may import `web/`, `jobs/` and below.
"""

from enum import StrEnum


class Role(StrEnum):
    LISTENER = "listener"
    WORKER = "worker"
    WEB = "web"


# A worker is two processes, so that an image that kills the scorer delays no report or delivery.
PROCESSES = {Role.LISTENER: ("listener",), Role.WORKER: ("scorer", "reporter"), Role.WEB: ("web",)}
