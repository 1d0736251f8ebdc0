"""What is timed. A case's name starts with the command, route or Python name that it times."""

from importlib import import_module

from benchmarks.scale.cases.case import CASES

__all__ = ["CASES", "NOT_TIMED"]

NOT_TIMED = {
    "serve": "benchmarks.node times a running node, and the cases under `node:` time its jobs",
    "demo": "it makes a site of its own",
    "train": "its time depends on the labels and the machine, and not on the site",
    "evaluate": "its time is that of scoring the labelled files",
    "calibrate": "its time is that of scoring each graded photograph with every member",
    "paper": "it trains networks for hours",
    "models regate": "it only applies to a model from an earlier release",
    "studies recalled": "it changes the deliveries of one study, as `resend --study` does",
    "GET /login/sso": "it waits for the identity provider",
    "GET /login/sso/callback": "it waits for the identity provider",
}

# Each module adds its cases. Those that change the site come after those that only read it.
for _module in (
    "reading",
    "pages",
    "python_api",
    "node",
    "sheets",
    "sources",
    "corrections",
    "accounts",
    "models",
    "archive",
):
    import_module(f"{__name__}.{_module}")
