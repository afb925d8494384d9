"""The one way that geoknn compiles a function: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile with strict floating point."""
    return cast("F", numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def vector_kernel(function: F) -> F:
    """Compile so that sums may be reordered and vectorised. NaN and infinity still work."""
    options = {"reassoc", "contract", "nsz", "arcp"}
    return cast(
        "F", numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=options)(function)
    )
