"""What training tells its user on standard error."""

import os
import sys


def say(message: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun only the first process speaks
        print(message, file=sys.stderr, flush=True)
