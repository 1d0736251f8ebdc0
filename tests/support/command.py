"""Run the `laserscar` command in this process, through its real entry point."""

import contextlib
import io
import json
import logging
import math
import os
import sys
import warnings
from dataclasses import dataclass
from unittest import mock

from laserscar_pacs.cli.app import main
from laserscar_pacs.support import progress_display


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def laserscar(*arguments, env=None, stdin=""):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["laserscar", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.StringIO(stdin)),
        mock.patch.dict(os.environ, env or {}),
        mock.patch.object(logging.getLogger(), "handlers", []),
        mock.patch.object(logging.getLogger("laserscar_pacs"), "handlers", []),
        mock.patch.object(progress_display, "DELAY_SECONDS", math.inf),  # even on a slow machine
        warnings.catch_warnings(),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit_:
            code = exit_.code or 0
    return Ran(code, out.getvalue(), err.getvalue())
