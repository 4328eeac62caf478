"""Weigh what an AI agent carries before it reads its task, cut it, and weigh again.

The names in `__all__` are the Python API. Each is imported on first use.
"""

import importlib

from tooltare.version import VERSION

TYPE_CHECKING = False  # importing `typing` would treble the time that importing this package takes
if TYPE_CHECKING:
    from tooltare.api.counting import ToolCount, count_tools, itemise
    from tooltare.api.fit import Fit
    from tooltare.api.gateway import Gateway
    from tooltare.clients.labels import Item
    from tooltare.errors import TooltareError
    from tooltare.gateway.api_formats import Result
    from tooltare.measure.bill import Bill, Budget

__version__ = VERSION
__all__ = ["Bill", "Budget", "Fit", "Gateway", "Item", "Result", "ToolCount", "TooltareError", "count_tools", "itemise"]

_MODULES = {
    "api.counting": ("ToolCount", "count_tools", "itemise"),
    "api.fit": ("Fit",),
    "api.gateway": ("Gateway",),
    "gateway.api_formats": ("Result",),
    "clients.labels": ("Item",),
    "errors": ("TooltareError",),
    "measure.bill": ("Bill", "Budget"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"tooltare.{module}"), name)
        raise AttributeError(f"module 'tooltare' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
