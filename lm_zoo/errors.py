"""Errors that reach the user as a few lines, with no traceback."""


class ZooError(Exception):
    """Something went wrong that the message explains in full."""

    exit_status = 1


class UserError(ZooError):
    """A mistake in a command, a config or an input file. The message names the place and the fix."""

    exit_status = 2
