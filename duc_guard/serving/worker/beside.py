"""Keeps the gate off a GPU's critical path: the host runs it beside the early blocks, when a stream says so.

Even on a stream of their own, the gate's many small kernels would hold up the model's.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch


class InTurn:
    """For a CPU, and for ROCm, which lacks external events before 7.0."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    @contextmanager
    def work(self) -> Iterator[None]:
        """Queues work after all that the model's stream holds. Keep what it reads alive until `join`."""
        yield

    def call(self, function: Any, argument: int) -> None:
        """Queues a call, on the host, of a C function that takes one pointer."""
        self.settle()
        function(ctypes.cast(argument, function.argtypes[0]))

    def join(self) -> None:
        """Makes the device wait for the work."""

    def settle(self) -> None:
        """Makes the host wait for the work."""
        if self._device.type != "cpu":
            torch.accelerator.synchronize()


class SideStream(InTurn):
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device, priority=-1)
        # External, so that each replay of vLLM's CUDA graphs waits for that step's work.
        self._done = torch.cuda.Event(external=True)
        self._done.record(self._stream)
        self._launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
        self._launch.argtypes = [ctypes.c_void_p] * 3

    @contextmanager
    def work(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        self._done.record(self._stream)

    def call(self, function: Any, argument: int) -> None:
        if error := self._launch(self._stream.cuda_stream, function, argument):
            raise RuntimeError(f"cuLaunchHostFunc failed with error {error}")

    def join(self) -> None:
        self._done.wait()

    def settle(self) -> None:
        self._done.synchronize()


@cache
def side_stream(device: torch.device) -> InTurn:
    return SideStream(device) if device.type == "cuda" and not torch.version.hip else InTurn(device)
