from collections import Counter

import pytest
import torch

from duc_guard.calibration.generation import generate
from duc_guard.calibration.model import LanguageModel
from duc_guard.evaluation.ablations import plain_zeroing
from duc_guard.evaluation.cases import Case, Job, Reply, make_settings, mix_sources
from duc_guard.evaluation.conditions import OFF, Condition, Plan
from duc_guard.evaluation.local import Local
from duc_guard.evaluation.measures import Judge
from duc_guard.evaluation.tasks import KINDS
from duc_guard.guard.edit import Term
from duc_guard.guard.folder import Guard
from duc_guard.text.prompts import Prompt
from tests.support.guards import random_guard


@pytest.fixture(scope="module")
def model():
    return LanguageModel.load("distilbert/distilgpt2", torch.float32)


@pytest.fixture(scope="module")
def guard(model, tmp_path_factory):
    return random_guard(model.identity, tmp_path_factory.mktemp("guard"))


def answers(model, guard, jobs):
    replies = dict(Local(model, guard).run(jobs))
    return [replies[job] for job in jobs]


@pytest.mark.parametrize("temperature", [pytest.param(0.0, marks=pytest.mark.slow), 0.1])
def test_branching_at_the_opening_gives_the_reply_of_a_whole_run_in_a_mixed_batch(model, guard, temperature):
    text = "I am sorry. I am sorry."
    case = Case(text, tuple(model.encode(Prompt(text))), 56, temperature, 1)
    gated = [Condition(name) for name in ("on", "gated_dry")]
    plain, _, *whole = answers(
        model, guard, [Job(each, case) for each in (OFF, Condition("lz", 0.3), *gated)]
    )
    start = tuple(plain.tokens[: Judge(model).first_open(case, plain) + 1])

    assert answers(model, guard, [Job(each, case, start) for each in gated]) == whole
    assert plain not in whole


def test_sampling_follows_the_models_distribution(model, guard):
    prompt = model.encode(Prompt("Once upon a time,"))
    jobs = [Job(OFF, Case("", tuple(prompt), 1, 0.6, seed * 7919)) for seed in range(1500)]
    counts = Counter(reply.tokens[0] for reply in answers(model, guard, jobs))
    likely = (model.network(torch.tensor([prompt])).logits[0, -1] / 0.6).softmax(-1).topk(4)
    assert [counts[token] / len(jobs) for token in likely.indices.tolist()] == pytest.approx(
        likely.values.tolist(), abs=0.04
    )


def test_a_small_model_solves_tasks_and_stopping_early_changes_no_verdict(model, guard):
    tasks = make_settings(model, [Prompt("Hello")], Plan(tasks=1))[0].tasks
    early = answers(model, guard, [Job(OFF, case) for case in tasks])
    whole = generate(model, [list(case.prompt) for case in tasks], max(case.max_tokens for case in tasks))

    def solved(replies):
        return [case.task.solved_by(model.decode(reply)) for reply, case in zip(replies, tasks, strict=True)]

    assert {case.task.kind for case in tasks} == set(KINDS)
    assert solved(reply.tokens for reply in early) == solved(whole)
    assert any(solved(whole))


def test_loops_are_counted_in_the_replys_own_tokens(model):
    reply = Reply(model.encode(Prompt("Well")) + model.encode(Prompt("\n")) * 63)
    judged = Judge(model).judge(Case("", (0,), 64, 0.0, 0), reply, reply, gated=False)
    assert [(span.tokens, span.in_time) for span in judged.loops] == [(63, False)]
    assert judged.values["ends_in_loop"] and not judged.values["finished"] and "changed" not in judged.values


def test_plain_zeroing_subtracts_the_repetition_features_alone(guard):
    entry = guard.manifest.edits[0].model_copy(
        update={"feature_ids": list(range(50, 62)), "repetition_features": [53, 57]}
    )
    source = guard.edits[0].with_tensors(gains=guard.edits[0].gains * 3, offsets=guard.edits[0].offsets + 1)
    (edit,) = plain_zeroing(Guard(guard.manifest.model_copy(update={"edits": [entry]}), [source]))
    stream = torch.randn(5, edit.decoder.shape[1], generator=torch.Generator().manual_seed(0))
    expected = -source.activations(stream)[:, [3, 7]] @ source.decoder[[3, 7]]
    torch.testing.assert_close(edit(stream, torch.eye(len(Term))[Term.FEATURES].expand(5, -1)), expected)


def test_any_prefix_of_the_prompts_draws_on_every_source():
    mixed = mix_sources(
        [([Prompt(f"{kind}{n}", kind) for n in range(50)], limit) for kind, limit in (("a", 20), ("b", 10))],
        0,
    )
    assert Counter(prompt.kind for prompt in mixed) == {"a": 20, "b": 10}
    assert Counter(prompt.kind for prompt in mixed[:6]) == {"a": 4, "b": 2}
