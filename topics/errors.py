"""The one error that users are shown without a traceback."""


class InputError(ValueError):
    """Input was refused. The message names the file, line or field, and the cause."""
