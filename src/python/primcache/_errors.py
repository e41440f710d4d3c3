class Error(Exception):
    """A call failed. The message names the cause."""


class InvalidArgumentError(Error, ValueError):
    """An array, an option or a file's content is wrong."""


class NotFoundError(Error, FileNotFoundError):
    """A file does not exist."""
