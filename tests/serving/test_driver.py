"""What no engine on a CPU can show."""

import ctypes
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from duc_guard.serving.served import STAMP, Served
from duc_guard.serving.worker.beside import InTurn
from duc_guard.serving.worker.driver import Driver, Step
from duc_guard.serving.worker.editors import SparseEditor, TracedEditor
from tests.support.tiny import VOCABULARY, WIDTH, WORD_TOKENS


def looping_driver(tiny, editor):
    """Three replies that each repeat a word of their own; the second is unguarded."""
    driver = Driver(Served(tiny.guarded.guard, tiny.tokenizer), editor, 3)
    for slot, mode in enumerate(("on", "off", "backstop")):
        driver.admit(slot, SimpleNamespace(extra_args={STAMP: [mode, 1]}, eos_token_id=0), [1], 1, [])
    rows = torch.arange(3)
    for position in range(1, 45):
        starts = np.full(3, position)
        tokens = rows + WORD_TOKENS.start
        driver.before_forward(
            Step(rows.numpy(), starts, np.ones(3, int), rows, torch.tensor(starts), tokens, rows, rows)
        )
    return driver


@pytest.mark.parametrize("editor", [SparseEditor, TracedEditor])
@pytest.mark.parametrize("share", [[2], [1, 2], [2, 0]])
def test_a_worker_that_samples_a_share_of_the_batch_damps_its_own_rows(tiny, editor, share):
    whole, part = torch.zeros(3, VOCABULARY), torch.zeros(len(share), VOCABULARY)
    looping_driver(tiny, editor(8, torch.device("cpu"))).before_sampling(whole)
    looping_driver(tiny, editor(8, torch.device("cpu"))).before_sampling(part, torch.tensor(share))
    end, word = 0, WORD_TOKENS.start
    assert whole.nonzero().tolist() == [[0, end], [0, word], [2, end], [2, word + 2]]
    assert torch.equal(part, whole[share])


def call_on_a_foreign_thread(_side, function, argument):
    """As the CUDA driver does. PyDLL keeps the GIL meanwhile, so a function that needed it would time out."""
    libc, thread = ctypes.PyDLL(None), ctypes.c_void_p()
    libc.pthread_create.argtypes = [ctypes.c_void_p] * 4
    assert libc.pthread_create(ctypes.byref(thread), None, function, argument) == 0
    assert libc.pthread_timedjoin_np(thread, None, (ctypes.c_long * 2)(int(time.time()) + 60, 0)) == 0


def test_the_controller_needs_neither_the_gil_nor_a_python_thread(tiny, monkeypatch):
    expected, logits = torch.zeros(2, 3, VOCABULARY)
    looping_driver(tiny, SparseEditor(8, torch.device("cpu"))).before_sampling(expected)
    monkeypatch.setattr(InTurn, "call", call_on_a_foreign_thread)
    looping_driver(tiny, SparseEditor(8, torch.device("cpu"))).before_sampling(logits)
    assert logits.any()
    assert torch.equal(logits, expected)


class NoReads(TorchDispatchMode):
    """Fails on the operators that make the host wait for a GPU."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert torch.Tag.data_dependent_output not in operator.tags, operator
        if torch.Tag.dynamic_output_shape in operator.tags:
            assert operator is torch.ops.aten.index.Tensor, operator
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        return operator(*args, **kwargs or {})


def test_the_form_that_a_gpu_runs_is_one_graph_and_never_reads_a_tensor_back(tiny):
    class Block(nn.Module):
        def forward(self, stream):
            return stream

    blocks, editor = nn.ModuleList(Block() for _ in range(3)), TracedEditor(8, torch.device("cpu"))
    editor.attach(blocks, tiny.guarded.guard.edits, torch.float32)
    stream = torch.randn(3, WIDTH)
    with NoReads():
        looping_driver(tiny, editor).before_sampling(torch.zeros(3, VOCABULARY))
        edited = blocks[0](stream)
    traced = torch.compile(lambda stream: blocks[0](stream), fullgraph=True, backend="eager")
    assert torch.equal(traced(stream), edited)
    assert (edited != stream).any(1).tolist() == [True, False, False]
