"""What every public function does at its boundary."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from bakelight.errors import OutOfMemory, is_out_of_memory, require_known

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Accept NumPy's numbers as plain ones, name a misspelt keyword, and explain running out of memory."""
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    @functools.wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Result:
        if not takes_any:
            require_known(keywords, parameters, f"an option of {function.__name__}()")
        plain: Any = {name: v.item() if isinstance(v, np.generic) else v for name, v in keywords.items()}
        try:
            return function(*arguments, **plain)
        except Exception as error:
            if isinstance(error, OutOfMemory) or not is_out_of_memory(error):
                raise
            raise OutOfMemory from error

    return guarded
