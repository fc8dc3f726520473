"""Compiles the code that runs for every token, so that it takes microseconds and needs no GIL."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite.binding import ffi
from numba.extending import register_jitable
from numpy.typing import NDArray

# vLLM 0.32 cannot start on a CPU once numba is imported: it expects `vars` of this object to be a dictionary.
ffi.lib._fntab["__dict__"] = {}

type Record = Any  # One element of a structured array. Compiled code reads its fields as attributes.
type Records = NDArray[np.void]
type Integers = NDArray[np.int64]


def native[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that compiled code calls."""
    return cast(Function, register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that Python calls. The first call compiles it; numba's disk cache would load pickles."""
    return cast(Function, numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))
