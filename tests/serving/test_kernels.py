"""The Triton kernels against torch: on a GPU if there is one, or else in Triton's interpreter."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import torch

from duc_guard.guard.backstop import ADJUSTMENT, adjust_
from duc_guard.guard.edit import Edit, Term

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The interpreter has no bfloat16.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 0.02} | ({torch.bfloat16: 0.15} if DEVICE == "cuda" else {})


@pytest.fixture(scope="module")
def fresh_process():
    """Triton chooses its interpreter on import, and torch may have imported it here already."""
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        patch.setenv("TRITON_INTERPRET", str(int(DEVICE == "cpu")))
        yield pool


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("rows", "units", "width", "summed"), [(1, 5, 64, False), (50, 40, 576, True)])
def test_open_rows_get_the_edit_and_shut_rows_keep_their_bits(
    fresh_process, dtype, rows, units, width, summed
):
    fresh_process.submit(check, dtype, rows, units, width, summed).result()


def check(dtype, rows, units, width, summed):
    from duc_guard.serving.worker.kernels import add_edit_

    torch.manual_seed(0)
    encoder, decoder = torch.randn(2, units, width) / width**0.5
    gains, offsets = torch.randn(2, len(Term), units)
    # A threshold of zero, since rounding may put a unit on either side of it.
    tensors = {
        "bias": torch.randn(units),
        "threshold": torch.zeros(units),
        "gains": gains,
        "offsets": offsets,
    }
    edit = Edit(1, encoder=encoder, decoder=decoder, **tensors).copy_to(DEVICE, dtype)
    weights = torch.rand(64, len(Term), device=DEVICE)
    weights[1::3] = weights[16:32] = 0
    hidden, residual = torch.randn(2, rows, width, device=DEVICE, dtype=dtype)
    hidden[2:3, 0] = torch.inf  # An overflow must not spread.
    before = hidden.clone()

    add_edit_(hidden, hidden + residual if summed else hidden, weights, list(edit.tensors().values()))

    change = edit(before + residual * summed, weights[:rows].to(dtype))
    torch.testing.assert_close(hidden, before + change, atol=TOLERANCES[dtype], rtol=0)
    assert torch.equal((hidden != before).any(1), change.any(1))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("chosen", [None, [2, 1]])
def test_open_rows_get_the_backstop_and_shut_rows_keep_their_bits(fresh_process, dtype, chosen):
    fresh_process.submit(check_logits, dtype, chosen).result()


def check_logits(dtype, chosen, width=5000):
    from duc_guard.serving.worker.logits_kernel import LogitsKernel

    torch.manual_seed(0)
    memory = torch.zeros((4, ADJUSTMENT.itemsize), dtype=torch.uint8, pin_memory=DEVICE == "cuda")
    adjustments = memory.numpy().view(ADJUSTMENT)[:, 0]
    most = adjustments["tokens"].shape[1]
    adjustments["scale"], adjustments["count"] = [2, 1, 2, 2], [most, 0, 7, 0]
    adjustments["tokens"] = torch.randperm(width + 100)[:most]  # A tokenizer may outnumber the logits.
    adjustments["losses"] = torch.rand(4, most)
    own = adjustments[chosen or slice(None)]
    logits = torch.randn((len(own), width + 8), device=DEVICE, dtype=dtype)
    logits[:, ::9] = -torch.inf
    expected = logits.clone()

    kernel = LogitsKernel(adjustments, torch.device(DEVICE))
    kernel.compile_for(logits[:, :width])
    kernel.adjust_(logits[:, :width], chosen and torch.tensor(chosen, device=DEVICE))

    adjust_(expected[:, :width], own)
    torch.testing.assert_close(logits, expected, atol=TOLERANCES[dtype], rtol=0)
    assert torch.equal(logits[1], expected[1])
