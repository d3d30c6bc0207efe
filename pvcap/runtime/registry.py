"""Tables from a name to a class, which other packages can add to without a fork."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, Generic, TypeVar, cast

from pvcap.errors import PvcapError

T = TypeVar("T")


class Registry(Generic[T]):
    """The classes that implement one interface. Iterating gives the built-in names.

    A class from another package needs no entry: its name is its path, `my_package:MyClass`.

    Args:
        role: What the classes are, for messages, such as `backbone`.
        interface: The base class that each must derive from.
        built_in: For each of pvcap's own names, the path `module:Class`. Each is imported on use.
    """

    def __init__(self, role: str, interface: Any, built_in: Mapping[str, str]) -> None:
        self.role = role
        self.interface = interface
        self._built_in = dict(built_in)

    def __iter__(self) -> Iterator[str]:
        return iter(self._built_in)

    def lookup(self, name: str, may_import: bool = False) -> type[T]:
        """The class that a name stands for.

        Args:
            name: A built-in name, or `module:Class`.
            may_import: Whether to import that module. Pass True only for a name that the user
                typed. With False, as for a name from a file, the module must be imported already.

        Raises:
            PvcapError: If there is no such class, or it does not implement the interface.
        """
        if name in self._built_in:
            module_name, _, class_name = self._built_in[name].partition(":")
            return getattr(import_module(module_name), class_name)
        module_name, colon, class_name = name.partition(":")
        if not colon or not all(part.isidentifier() for part in module_name.split(".")):
            raise PvcapError(
                f"There is no {self.role} '{name}'. Choose from {', '.join(self)}, "
                "or name a class of your own as my_package:MyClass."
            )
        if may_import:
            import_user_module(module_name)
        if module_name not in sys.modules:
            raise PvcapError(
                f"The {self.role} {name} is not part of pvcap. If you trust {module_name}, pass "
                f"--allow-import {module_name}, or in Python import it first."
            )
        # Not `getattr`, since a module's own `__getattr__` may import others.
        implementation = vars(sys.modules[module_name]).get(class_name)
        if not (inspect.isclass(implementation) and issubclass(implementation, self.interface)):
            base = f"{self.interface.__module__}.{self.interface.__name__}"
            raise PvcapError(f"{name} is no {self.role}: it must be a class derived from {base}.")
        if inspect.isabstract(implementation):
            missing = ", ".join(sorted(vars(implementation)["__abstractmethods__"]))
            raise PvcapError(f"The {self.role} {name} lacks {missing}.")
        return cast(type[T], implementation)


def import_user_module(name: str) -> None:
    """Import the module called `name`, which the user asked for.

    Raises:
        PvcapError: If it is not found.
    """
    try:
        import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise PvcapError(
            f"Cannot import {name}: {error}. Install it, or put its folder on PYTHONPATH."
        ) from error
