"""The one exception that stands for bad input, and the warning that goes with it."""

import warnings


class BakelightError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


class BakelightWarning(UserWarning):
    """Input that was used, but not all of it or not as it stood."""


def warn(message: str) -> None:
    warnings.warn(message, BakelightWarning, stacklevel=3)


def choose(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise BakelightError(f"the {what} {value} is not available.\nChoose from: {', '.join(map(str, choices))}.")
