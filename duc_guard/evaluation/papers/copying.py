"""The probe paper: where a swap of the previous-token subspace makes a model copy."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from duc_guard.calibration import probes
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.stages import Advance
from duc_guard.errors import UserError
from duc_guard.text.intervals import Estimate, share_of

RANDOM = "Random tokens"
FEWEST_WORDS = 5  # Of one length, for that length to get a map.
CONFIRMATIONS = 4  # Further sets of examples, on which the best cell is measured again.


class Plan(NamedTuple):
    most_layers: int
    ranks: tuple[int, ...]
    word_lengths: tuple[int, ...]
    sequence: int
    probe_steps: int
    examples: int = 100


class HeatMap(TypedDict):
    baseline: float
    cells: list[list[float]]  # By layer and rank.


class Copying(TypedDict):
    layers: list[int]
    ranks: list[int]
    examples: int
    sequence: int
    probe_accuracy: list[float]
    maps: dict[str, HeatMap]
    best_layer: int
    best_rank: int
    confirmed: dict[str, Estimate]


def reproduce_copying(run: Groundwork, plan: Plan) -> Copying:
    model, stages, seed = run.model, run.stages, run.recipe.seed
    depth = len(model.blocks)
    if depth < 2:
        raise UserError(f"{model.name} has one block, and so no layer to probe")
    stride = -(-(depth - 1) // plan.most_layers)
    layers = list(range(stride, depth, stride))
    ranks = [rank for rank in plan.ranks if rank < model.identity.width]
    samples = run.write_text()
    activations = run.activations(samples, layers)

    def train(advance: Advance) -> list[probes.Probe]:
        trained = []
        for layer in layers:
            trained.append(probes.train_probe(activations, layer, seed, plan.probe_steps))
            advance(1)
        return trained

    trained = stages.run("Training previous-token probes", [layers, plan.probe_steps], train, len(layers))
    activations.discard()

    endings: dict[str, Tensor | None] = {RANDOM: None}
    words = words_by_length(model, [model.decode(sample["reply"]) for sample in samples])
    generator = torch.Generator().manual_seed(seed)
    for length in plan.word_lengths:
        if len(words[length]) >= FEWEST_WORDS:
            drawn = torch.randint(len(words[length]), (plan.examples,), generator=generator)
            endings[f"{length}-token words"] = torch.tensor(words[length])[drawn]
    maps = {}
    for name, ending in endings.items():
        task = probes.copy_task(model, plan.examples, seed, plan.sequence, ending)
        work = partial(heat_map, model, task, trained, ranks)
        maps[name] = stages.run(f"Copying map: {name.lower()}", plan, work, len(layers))

    row, column = divmod(int(torch.tensor(maps[RANDOM]["cells"]).argmax()), len(ranks))
    confirm = partial(_confirm, model, trained[row], ranks[column], plan, seed)
    hits = stages.run("Measuring the best cell again", [], confirm, CONFIRMATIONS)
    return Copying(
        layers=layers,
        ranks=ranks,
        examples=plan.examples,
        sequence=plan.sequence,
        probe_accuracy=[probe["accuracy"] for probe in trained],
        maps=maps,
        best_layer=layers[row],
        best_rank=ranks[column],
        confirmed={name: share_of(count, CONFIRMATIONS * plan.examples) for name, count in hits.items()},
    )


def words_by_length(model: LanguageModel, texts: Sequence[str]) -> dict[int, list[list[int]]]:
    """The texts' distinct words, as tokens, by their number of tokens."""
    words = defaultdict(list)
    for word in sorted({word for text in texts for word in re.findall(r"[^\W\d_]+", text)}):
        # Some tokenizers start any text with a space token, so the word follows another.
        lead, both = (model.tokenizer.encode(text, add_special_tokens=False) for text in ("a", f"a {word}"))
        words[len(both) - len(lead)].append(both[len(lead) :])
    return words


def heat_map(
    model: LanguageModel,
    task: probes.CopyTask,
    trained: Sequence[probes.Probe],
    ranks: Sequence[int],
    advance: Advance,
) -> HeatMap:
    swaps, cells = probes.Swaps(model, task), []
    for probe in trained:
        cells.append([swaps.accuracy(probe["layer"], probe["directions"][:rank]) for rank in ranks])
        advance(1)
    return HeatMap(baseline=probes.copy_accuracy(model, task), cells=cells)


def _confirm(
    model: LanguageModel, probe: probes.Probe, rank: int, plan: Plan, seed: int, advance: Advance
) -> dict[str, int]:
    """Copies on new examples, since the best of many cells flatters itself."""
    hits: dict[str, int] = defaultdict(int)
    generator = torch.Generator().manual_seed(seed)
    for number in range(1, CONFIRMATIONS + 1):
        task = probes.copy_task(model, plan.examples, seed + number, plan.sequence)
        swaps = probes.Swaps(model, task)
        random_basis = torch.linalg.qr(torch.randn((model.identity.width, rank), generator=generator)).Q.T
        accuracies = {
            "intact": probes.copy_accuracy(model, task, intact=True),
            "broken": probes.copy_accuracy(model, task),
            "random subspace": swaps.accuracy(probe["layer"], random_basis),
            "probe subspace": swaps.accuracy(probe["layer"], probe["directions"][:rank]),
        }
        for name, accuracy in accuracies.items():
            hits[name] += round(accuracy * plan.examples)
        advance(1)
    return hits
