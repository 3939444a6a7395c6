"""The one exception that users are meant to see."""


class SubnyqError(ValueError):
    """Bad input or usage. The message names the file, the cause and the remedy."""
