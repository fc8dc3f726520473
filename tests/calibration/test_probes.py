import pytest
import torch

from duc_guard.calibration import probes
from duc_guard.calibration.activations import Activations
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.stream import on_stream
from tests.support.tiny import WIDTH, make_network, make_tokenizer, words


def tiny_model(family):
    return LanguageModel(family, make_network(family), make_tokenizer())


def test_the_swap_takes_the_subspace_from_the_source_and_the_rest_from_the_base():
    base, source = torch.tensor([1.0, 2, 3]), torch.tensor([7.0, 8, 9])
    assert probes.swap(base, source, torch.eye(3)[:2]).tolist() == [7, 8, 3]


def test_the_copy_task_breaks_only_the_cue():
    task = probes.copy_task(tiny_model("llama"), 3, 0, 5, endings=torch.tensor([[260, 261]] * 3))
    assert task.base[:, task.position].equal(task.answers)
    assert task.base[:, 1:4].equal(task.base[:, 7:10])
    assert task.base[:, -1].tolist() == [260] * 3
    assert task.source[:, task.position].tolist() == [261] * 3


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2"])
def test_the_shortcuts_predict_what_a_whole_pass_does(family):
    model = tiny_model(family)
    task, basis = probes.copy_task(model, 60, 0, 4), torch.eye(WIDTH)[:48]
    source = model.network(task.source, output_hidden_states=True).hidden_states[2][:, task.position]

    def edit(stream):
        stream[:, task.position] = probes.swap(stream[:, task.position], source, basis)

    with on_stream(model.blocks, 2, edit):
        task = task._replace(answers=model.network(task.base).logits[:, -1].argmax(1))
    swaps = probes.Swaps(model, task)
    assert swaps.accuracy(2, basis) == 1
    assert swaps.accuracy(1, basis[:0]) == probes.copy_accuracy(model, task)
    assert swaps.accuracy(2, basis) == 1


def test_a_probe_finds_a_planted_subspace(tmp_path):
    model = tiny_model("llama")
    samples = [
        {"prompt": words(1, seed), "reply": words(40, seed + 99), "opened": None} for seed in range(32)
    ]
    activations = Activations(model, samples, [1], tmp_path / "stream.bin")
    codes = torch.randn((384, 16), generator=torch.Generator().manual_seed(0))
    genuine = activations.rows

    def rows(layer, numbers):
        planted = genuine(layer, numbers)
        planted[:, :16] = planted.std() * codes[activations.previous_tokens[numbers]]
        return planted

    activations.rows = rows
    probe = probes.train_probe(activations, 1, 0, steps=80)
    assert probe["accuracy"] > 0.8
    assert probe["directions"][:16, :16].square().sum() / 16 > 0.5  # Chance is a quarter.
