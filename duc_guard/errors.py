"""The one error that users are meant to see."""


class UserError(Exception):
    """Bad input. The command line prints the message alone, with no traceback."""
