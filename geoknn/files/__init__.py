"""Tables in and out: reading them as people save them, and writing whole or not at all."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geoknn.files.reading import read as read
    from geoknn.files.writing import write as write

_MODULE_OF = {"read": "reading", "write": "writing"}
__all__ = [*_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"geoknn.files.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'geoknn.files' has no attribute {name!r}")
