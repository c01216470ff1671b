"""A back end's functions, by the class of plan that each executes."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Registry:
    """Filled by decorators in the modules beside `home`, which are imported only when a plan is looked for."""

    def __init__(self, home: str) -> None:
        self._package = home.rpartition(".")[0]
        self._functions: dict[str, Callable[..., Any]] = {}

    def __call__(self, *plan_classes: type | str) -> Callable[[Function], Function]:
        """Register a function for exactly these classes. `reference`, which may not import them, gives their names."""

        def register(function: Function) -> Function:
            for plan_class in plan_classes:
                name = plan_class if isinstance(plan_class, str) else plan_class.__name__
                first = self._functions.setdefault(name, function)
                if (first.__module__, first.__qualname__) != (function.__module__, function.__qualname__):
                    raise TypeError(f"{name} has two functions: in {first.__module__} and in {function.__module__}")
            return function

        return register

    def find(self, plan_class: type) -> Callable[..., Any] | None:
        name = plan_class.__name__
        if name not in self._functions:
            namesake = plan_class.__module__.rpartition(".")[2]
            for module in sorted(self._modules(), key=lambda module: module != namesake):
                import_module(f"{self._package}.{module}")
                if name in self._functions:
                    break
        return self._functions.get(name)

    def names(self) -> frozenset[str]:
        """Of every plan class that has a function."""
        for module in self._modules():
            import_module(f"{self._package}.{module}")
        return frozenset(self._functions)

    def _modules(self) -> list[str]:
        return [module.name for module in iter_modules(import_module(self._package).__path__)]
