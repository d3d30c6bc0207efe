"""Former names of keyword arguments. This whole file goes with its last user."""  # ALIAS

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")


def accepts(**new_names: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Let a function also take each key of `new_names`, in place of that key's value."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> T:
            renamed = {new_names.get(name, name): value for name, value in kwargs.items()}
            return function(*args, **renamed)

        return call

    return decorate
