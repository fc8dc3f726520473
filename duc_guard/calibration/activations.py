"""The residual stream at the corpus's reply tokens, kept on disk so that memory does not grow with it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from duc_guard.calibration.corpus import Sample
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.stream import on_stream

BATCH = 16
LOOP_LEAD = 16  # Tokens before the gate opened that count as part of the loop.
CHUNK = 4096


class Activations:
    """One row per reply token, in corpus order. The file is made when first needed."""

    def __init__(
        self, model: LanguageModel, samples: Sequence[Sample], layers: Sequence[int], path: Path
    ) -> None:
        self._model, self._samples, self._layers, self._path = model, samples, list(layers), path
        self.tokens = torch.tensor([token for sample in samples for token in sample["reply"]])
        self.previous_tokens = torch.tensor(
            [token for sample in samples for token in [sample["prompt"][-1], *sample["reply"][:-1]]]
        )
        self.looping = torch.tensor(
            [
                sample["opened"] is not None and index >= sample["opened"] - LOOP_LEAD
                for sample in samples
                for index in range(len(sample["reply"]))
            ]
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def rows(self, layer: int, rows: Tensor) -> Tensor:
        bits = self._bits[self._layers.index(layer)][rows.numpy()]
        return torch.from_numpy(bits).view(torch.bfloat16).to(self._model.device, torch.float32)

    def chunks(self, layer: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Row numbers and their activations, over the whole corpus."""
        for rows in torch.arange(len(self)).split(CHUNK):
            yield rows, self.rows(layer, rows)

    def batches(self, layer: int, size: int, seed: int) -> Iterator[Tensor]:
        """Random batches, without end."""
        generator = torch.Generator().manual_seed(seed)
        while True:
            yield self.rows(layer, torch.randint(len(self), (size,), generator=generator))

    def discard(self) -> None:
        self.__dict__.pop("_bits", None)
        self._path.unlink(missing_ok=True)

    @cached_property
    def _bits(self) -> np.ndarray:
        """bfloat16, which NumPy lacks, as 16-bit integers."""
        if not self._path.exists():
            partial = self._path.with_suffix(".partial")
            with partial.open("wb") as file:  # A full disk is then an error, not a fault in mapped memory.
                for batch in batched(self._samples, BATCH, strict=False):
                    file.write(self._capture(batch).view(torch.int16).numpy().tobytes())
            partial.replace(self._path)
        shape = (len(self), len(self._layers), self._model.identity.width)
        return np.memmap(self._path, np.int16, "r", shape=shape).transpose(1, 0, 2)

    @torch.no_grad()
    def _capture(self, samples: Sequence[Sample]) -> Tensor:
        model = self._model
        tokens, mask = model.pad([sample["prompt"] + sample["reply"] for sample in samples])
        for row, sample in enumerate(samples):
            mask[row, : len(sample["prompt"])] = False
        streams: dict[int, Tensor] = {}
        with ExitStack() as hooks:
            for layer in self._layers:

                def keep(stream: Tensor, layer: int = layer) -> None:
                    streams[layer] = stream[mask.to(stream.device)].to("cpu", torch.bfloat16)

                hooks.enter_context(on_stream(model.blocks, layer, keep))
            model.network(input_ids=tokens, use_cache=False, logits_to_keep=1)
        return torch.stack([streams[layer] for layer in self._layers], 1)
