"""Compiles a function once, at start-up, for any number of rows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

MIN_ROWS = 2  # torch compiles apart for one row.
ON_MISFIT = "eager_on_recompile"
EXAMPLE_ROWS = 7  # Unlike every fixed dimension of the inputs.


def compile_for_any_rows[Result](function: Callable[..., Result], *example: Any) -> Callable[..., Result]:
    """Where the compiled code does not fit a later call, that call runs eagerly: no request compiles."""
    for leaf in pytree.tree_leaves(example):
        if isinstance(leaf, Tensor):
            torch._dynamo.mark_dynamic(leaf, leaf.shape.index(EXAMPLE_ROWS))
    compiled = torch.compile(function, fullgraph=True)
    compiled(*example)

    def run(*args: Any) -> Result:
        with torch.compiler.set_stance(ON_MISFIT):
            return compiled(*args)

    return run
