"""The running node: a supervisor, and the processes that it keeps alive."""

from enum import StrEnum


class Role(StrEnum):
    LISTENER = "listener"
    WORKER = "worker"
    WEB = "web"
