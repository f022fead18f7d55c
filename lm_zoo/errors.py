"""Errors that reach the user as a few lines, with no traceback."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn


class ZooError(Exception):
    """Something went wrong that the message explains in full."""

    exit_status = 1


class UserError(ZooError):
    """A mistake in a command, a config or an input file. The message names the place and the fix."""

    exit_status = 2


def exit_after(command: Callable[[], int | None]) -> NoReturn:
    """Run a command as a whole process."""
    try:
        status = command() or 0
        sys.stdout.flush()
    except ZooError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    gc.freeze()  # or the interpreter spends a second collecting torch's objects on its way out
    sys.exit(status)
