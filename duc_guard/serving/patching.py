"""The one way in which vLLM's own code is extended."""

from collections.abc import Callable
from functools import wraps
from inspect import ismethod
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace `owner.name` by the decorated function, which gets the original as its first argument."""
    original = getattr(owner, name)
    bound_to_class = isinstance(owner, type) and ismethod(original)

    def replace(wrapper: Callable[..., Any]) -> None:
        @wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, staticmethod(replacement) if bound_to_class else replacement)

    return replace
