"""The guard's share of one decoding step of a random-weight model shaped like Llama 8B.

Needs only torch and transformers. On a GPU both steps run under CUDA graphs. Without one, a small
model checks the same code, and the guard's operations are counted.

    python -m benchmarks.decode_step
"""

import time
from contextlib import ExitStack
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache

from duc_guard.calibration.recipe import load_recipe
from duc_guard.guard.controller import Controller
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.manifest import Mix
from duc_guard.guard.stream import on_stream
from duc_guard.guard.vocabulary import SPELLINGS, STEMS, Kind, Vocabulary
from duc_guard.text.intervals import mean

LARGE = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 128256}
SMALL = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4, "vocab_size": 2048}
CONTEXT, PROBE_RANK, MIX = 256, 64, Mix(features=1, backstop=1)


def word_vocabulary(size):
    kinds = torch.zeros((size + 1, Kind.COUNT), dtype=torch.bool)
    kinds[:, [Kind.LETTER, Kind.WORD]] = True
    tokens = torch.arange(size + 1)
    return Vocabulary(kinds, tokens, tokens[:, None].repeat(1, SPELLINGS + STEMS), None)


def random_edit(layer, units, width):
    sizes = {"encoder": (units, width), "bias": (units,), "threshold": (units,), "decoder": (units, width)}
    sizes |= dict.fromkeys(("gains", "offsets"), (len(Term), units))
    return Edit(layer, **{name: torch.randn(size) / width**0.5 for name, size in sizes.items()})


def random_edits(shape):
    """As large as the full preset's."""
    recipe = load_recipe(None, preset="full")
    units, width, depth = recipe.kept_features + PROBE_RANK, shape["hidden_size"], shape["num_hidden_layers"]
    return [random_edit(depth - index, units, width) for index in range(recipe.layer_count)]


class GuardedStep:
    """The guard's work around a forward pass, on fixed buffers."""

    def __init__(self, shape, edits, batch, device, dtype, prepare=lambda function: function):
        self.controller = Controller(word_vocabulary(shape["vocab_size"]).to(device), batch)
        self.edits = [edit.copy_to(device, dtype) for edit in edits]
        self.slots = torch.arange(batch, device=device)
        self.indices, self.tokens = torch.zeros_like(self.slots), torch.zeros_like(self.slots)
        self._decide = prepare(self.controller.decide)
        self._edit = prepare(lambda edit, stream, weights: stream + edit(stream, weights[:, None].to(dtype)))
        self._adjust = prepare(lambda decision, logits: self.controller.adjustments(decision).apply_(logits))
        self.restart()

    def restart(self):
        self.indices.zero_()
        for slot in range(len(self.slots)):
            self.controller.admit(slot, MIX, [], end_token=0)

    def __call__(self, blocks, forward):
        decision = self._decide(self.slots, self.indices, self.tokens)
        with ExitStack() as hooks:
            for edit in self.edits if blocks else ():
                hooks.enter_context(
                    on_stream(blocks, edit.layer, partial(self._edit, edit, weights=decision.weights))
                )
            logits = forward()
        self._adjust(decision, logits)
        return decision.weights, logits


def captured(step):
    """A function that replays `step`, and gives its outputs."""
    if not torch.cuda.is_available():
        return step
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        outputs = step()
    return lambda: (graph.replay(), outputs)[1]


def seconds(step):
    started = time.perf_counter()
    step()[1][0, 0].item()
    return time.perf_counter() - started


def check_against_cpu(shape, edits, device):
    """Replays follow the buffers: even rows loop and open their gates, odd rows do not."""
    guard, reference = (GuardedStep(shape, edits, 4, where, torch.float32) for where in (device, "cpu"))
    logits = torch.zeros((4, shape["vocab_size"]), device=device)
    replay = captured(lambda: guard(None, logits.clone))
    guard.restart()
    for index in range(48):
        for each in (guard, reference):
            each.indices.fill_(index)
            each.tokens.copy_(torch.tensor([7, 100 + index, 5 + index % 2, 200 + index]))
        ours, expected = replay(), reference(None, logits.cpu().clone)
        torch.testing.assert_close([part.cpu() for part in ours], list(expected))
    assert ours[0].any(1).tolist() == [True, False, True, False]
    stream = torch.randn((4, shape["hidden_size"]))
    change = guard.edits[0](stream.to(device), ours[0])
    torch.testing.assert_close(change.cpu(), edits[0](stream, expected[0]), atol=1e-3, rtol=1e-2)


def count_operations(step):
    class Counter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
            assert "_local_scalar_dense" not in str(operation) and "nonzero" not in str(operation), (
                "a host sync"
            )
            self.count += not operation.is_view
            return operation(*args, **(kwargs or {}))

    with Counter() as counter:
        step()
    return counter.count


def megabytes(root):
    seen, total, pending = set(), 0, [root]
    while pending:
        if id(item := pending.pop()) not in seen:
            seen.add(id(item))
            if isinstance(item, torch.Tensor):
                total += item.nbytes
            elif isinstance(item, list | dict):
                pending += item.values() if isinstance(item, dict) else item
            elif type(item).__module__.startswith("duc_guard"):
                pending.append(vars(item))
    return total / 2**20


@torch.no_grad()
def main():
    on_gpu = torch.cuda.is_available()
    device, shape = ("cuda", LARGE) if on_gpu else ("cpu", SMALL)
    large = GuardedStep(LARGE, random_edits(LARGE), 256, "cpu", torch.bfloat16)
    print(f"Memory for an 8B model at 256 sequences: {megabytes([large.controller, large.edits]):.0f} MB")
    edits = random_edits(shape)
    check_against_cpu(shape, edits, device)

    config = LlamaConfig(**shape, num_attention_heads=32, num_key_value_heads=8)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for batch in (1, 32, 256):
        torch.compiler.reset()
        guard = GuardedStep(
            shape, edits, batch, device, torch.bfloat16, torch.compile if on_gpu else lambda f: f
        )
        cache = StaticCache(config, max_cache_len=CONTEXT)

        def forward(guard=guard, cache=cache):
            return model(guard.tokens[:, None], past_key_values=cache).logits[:, -1]

        plain = captured(lambda forward=forward: (None, forward()))
        guarded = captured(partial(guard, model.model.layers, forward))
        if not on_gpu:
            operations = count_operations(guarded) - count_operations(plain)
            print(f"Batch {batch}: {operations} operations before fusion")
            continue
        extra = mean(seconds(guarded) / seconds(plain) - 1 for _ in range(50))
        print(f"Batch {batch}: the guard adds {extra.value:.2%} ({extra.low:.2%} to {extra.high:.2%})")


if __name__ == "__main__":
    main()
