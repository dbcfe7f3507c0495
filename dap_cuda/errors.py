"""The one kind of error that is meant for people."""


class UserError(Exception):
    """A failure whose text names the cause and, where there is one, the fix."""
