"""Each family's module lists its `FORMS`, and is found here."""

import pkgutil
from functools import cache
from importlib import import_module

from qarith.tflite.forms.form import Form


@cache
def forms() -> dict[str, Form]:
    """By the schema's name of the operator."""
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {form.name: form for module in modules for form in vars(module).get("FORMS", ())}
