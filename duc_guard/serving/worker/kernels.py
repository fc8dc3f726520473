"""An `Edit` as two Triton kernels, which return at once from rows whose gates are shut.

Only a kernel can skip work inside a CUDA graph, where the host sees no gate.
"""

import triton
import triton.language as tl
from torch import Tensor

ROWS, UNITS = 16, 16  # The smallest tile of a matrix product.
TILE_BYTES = 512  # Of one row, so that the tiles fit in any GPU's shared memory.


def add_edit_(hidden: Tensor, stream: Tensor, weights: Tensor, tensors: list[Tensor]) -> None:
    """Adds the edit of `stream` to `hidden`. `tensors` are those of a plain edit, and are contiguous."""
    encoder, bias, threshold, decoder, gains, offsets = tensors
    units, width = decoder.shape
    hidden, stream = hidden.view(-1, width), stream.view(-1, width)
    count = len(hidden)
    amounts = hidden.new_empty((count, units))
    columns = TILE_BYTES // hidden.element_size()
    blocks, shape = triton.cdiv(count, ROWS), (len(gains), units, width, ROWS, UNITS, columns)
    _amounts[blocks, triton.cdiv(units, UNITS)](
        amounts, weights, count, stream, stream.stride(0), encoder, bias, threshold, gains, offsets, *shape
    )
    _decode[blocks, triton.cdiv(width, columns)](
        amounts, weights, count, hidden, hidden.stride(0), decoder, *shape
    )


@triton.jit  # type: ignore[untyped-decorator]
def _open_rows(
    weights: tl.tensor, count: int, terms: tl.constexpr, tile_rows: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    rows = (tl.program_id(0) * tile_rows + tl.arange(0, tile_rows))[:, None].to(tl.int64)
    own = tl.load(weights + rows * terms + tl.arange(0, terms), rows < count, 0.0)
    return rows, tl.max(tl.abs(own), 1, keep_dims=True) > 0


@triton.jit(do_not_specialize=["count"])  # type: ignore[untyped-decorator]
def _amounts(
    amounts: tl.tensor,
    weights: tl.tensor,
    count: int,
    stream: tl.tensor,
    stream_stride: int,
    encoder: tl.tensor,
    bias: tl.tensor,
    threshold: tl.tensor,
    gains: tl.tensor,
    offsets: tl.tensor,
    terms: tl.constexpr,
    units: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_units: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    rows, is_open = _open_rows(weights, count, terms, tile_rows)
    if tl.max(is_open.to(tl.int32)) > 0:
        unit = (tl.program_id(1) * tile_units + tl.arange(0, tile_units))[None, :]
        real = unit < units
        drive = tl.zeros((tile_rows, tile_units), tl.float32)
        for start in range(0, width, tile_columns):
            column = start + tl.arange(0, tile_columns)
            read = is_open & (column < width)[None, :]
            values = tl.load(stream + rows * stream_stride + column[None, :], read, 0.0)
            directions = tl.load(
                encoder + unit * width + column[:, None], real & (column < width)[:, None], 0.0
            )
            drive = tl.dot(values, directions, drive, input_precision="ieee")
        drive += tl.load(bias + unit, real, 0.0)
        active = tl.where(drive > tl.load(threshold + unit, real, 0.0), drive, 0.0)
        total = tl.zeros_like(drive)
        for term in tl.static_range(terms):
            gain = tl.load(gains + term * units + unit, real, 0.0)
            offset = tl.load(offsets + term * units + unit, real, 0.0)
            total += tl.load(weights + rows * terms + term, is_open, 0.0) * (active * gain + offset)
        tl.store(amounts + rows * units + unit, total, is_open & real)


@triton.jit(do_not_specialize=["count"])  # type: ignore[untyped-decorator]
def _decode(
    amounts: tl.tensor,
    weights: tl.tensor,
    count: int,
    hidden: tl.tensor,
    hidden_stride: int,
    decoder: tl.tensor,
    terms: tl.constexpr,
    units: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_units: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    rows, is_open = _open_rows(weights, count, terms, tile_rows)
    if tl.max(is_open.to(tl.int32)) > 0:
        column = (tl.program_id(1) * tile_columns + tl.arange(0, tile_columns))[None, :]
        real = column < width
        change = tl.zeros((tile_rows, tile_columns), tl.float32)
        for start in range(0, units, tile_units):
            unit = start + tl.arange(0, tile_units)
            own = tl.load(amounts + rows * units + unit[None, :], is_open & (unit < units)[None, :], 0.0)
            directions = tl.load(
                decoder + unit[:, None] * width + column, real & (unit < units)[:, None], 0.0
            )
            change = tl.dot(own, directions, change, input_precision="ieee")
        change = change.to(hidden.dtype.element_ty)
        change = tl.where(tl.abs(change.to(tl.float32)) < float("inf"), change, 0.0)
        cells = hidden + rows * hidden_stride + column
        tl.store(cells, tl.load(cells, is_open & real) + change, is_open & real)
