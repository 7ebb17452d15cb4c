"""The one exception that stands for bad input, and the warning that goes with it."""


class BakelightError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


class BakelightWarning(UserWarning):
    """Input that was used, but not all of it or not as it stood."""
