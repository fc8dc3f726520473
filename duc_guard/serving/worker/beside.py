"""Keeps the gate off a GPU's critical path: it runs on a stream of its own, beside the early blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

GRAPH_GROWTH = 4  # Padding is cheap, since nothing waits for it.


class SideStream:
    """The work simply runs in turn on a CPU, and on ROCm, which lacks external events before 7.0."""

    def __init__(self, device: torch.device) -> None:
        beside = device.type == "cuda" and not torch.version.hip
        self._stream = torch.cuda.Stream(device, priority=-1) if beside else None
        if self._stream:
            # External, so that each replay of vLLM's CUDA graphs waits for that step's work.
            self._done = torch.cuda.Event(external=True)
            self._done.record(self._stream)

    @contextmanager
    def work(self, reads_main: bool = True) -> Iterator[None]:
        """Queues work here. Keep what it reads from the main stream alive until `join`."""
        if not self._stream:
            yield
            return
        if reads_main:
            self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        self._done.record(self._stream)

    def join(self) -> None:
        """Makes the device wait, not the host."""
        if self._stream:
            self._done.wait()


side_stream = cache(SideStream)


class Replays[Result]:
    """A function of slots, indices and tokens as CUDA graphs, so that the host launches it in one call.

    A result has more rows than were given, and lasts until the next call.
    """

    def __init__(
        self, function: Callable[[Tensor, Tensor, Tensor], Result], most_rows: int, device: torch.device
    ) -> None:
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Result]] = {}
        pool, size = torch.cuda.graph_pool_handle(), most_rows
        while size > 1:  # The largest comes first, so that the others fit in its memory.
            # Negative indices are a prompt's, so the padding leaves no trace.
            inputs = [torch.full((size,), value, device=device) for value in (0, -1, 0)]
            function(*inputs)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool):
                result = function(*inputs)
                inputs[1].fill_(-1)
            self._graphs[size] = graph, inputs, result
            size = -(-size // GRAPH_GROWTH)

    def __call__(self, *values: Tensor) -> Result:
        count = len(values[0])
        graph, inputs, result = self._graphs[min(size for size in self._graphs if size >= count)]
        for buffer, value in zip(inputs, values, strict=True):
            buffer[:count].copy_(value)
        graph.replay()
        return result
