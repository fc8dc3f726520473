"""Real offline engines on the CPU build, against transformers and against plain vLLM."""

import re

import pytest

from duc_guard.guard.gate import first_open
from duc_guard.guard.manifest import MODES
from duc_guard.guard.vocabulary import Vocabulary
from tests.support.engines import CROWDED, NGRAM, request
from tests.support.tiny import words

BLOCK = 32
MIXED = [request(words(10 + seed, seed), 100, mode) for seed in (0, 2) for mode in MODES] + [
    request(words(40, 3), 100),
    request(words(9, 4), 100, "on", 2.5),
    request(words(9, 4), 100, "on", 0),
]
OFF = [request(words(10 + seed, seed), 100, "off") for seed in range(4)]
SAMPLED = [request(words(12, 5), 120, "on", n=3, temperature=0.1, seed=1)]
FAINT = request(words(10, 2), 300, "backstop", 0.001)  # Too faint to turn the loop, so it must end it.
PATTERN = r"( oak| salt){60}\."


def conversations():
    """Chats of three turns under one system prompt, whose replies are too short to loop."""
    system = words(100, 50)
    return [
        [request(system + words(40 * turn + chat, 60 + chat), 20) for chat in range(4)] for turn in (1, 2, 3)
    ]


@pytest.fixture(scope="module")
def rounds(tiny):
    prompt = words(70, 6)
    edited, _ = tiny.reference(prompt, 150, duc_guard="on")
    clean, _ = tiny.reference(words(70, 7), 150, duc_guard="off")
    return {
        "off": OFF,
        **{f"turn {turn}": requests for turn, requests in enumerate(conversations())},
        "mixed": MIXED,
        **{f"solo {index}": [MIXED[index]] for index in range(len(MODES))},
        "sampled": SAMPLED,
        "ending": [FAINT, FAINT | {"ignore_eos": True}, FAINT | {"min_tokens": 200}],
        "grammar": [request(words(10, 2), 400, "on", regex=PATTERN)],
        "edited": [request(prompt, 150, "on"), request(words(70, 7), 150, "off")],
        "after edited": [request(prompt + edited, 10, "off"), request(prompt + edited, 10, "on")],
        "after clean": [request(words(70, 7) + clean, 10, "on"), request(words(70, 7), 60, "induce")],
        "salted": [request(prompt, 5, "on", salt="mine")],
    }


@pytest.fixture(scope="module")
def result(engines, tiny, rounds):
    return engines.run(tiny, list(rounds.values()))


@pytest.fixture(scope="module")
def guarded(rounds, result):
    return dict(zip(rounds, result["rounds"], strict=True))


@pytest.fixture(scope="module")
def plain(engines, tiny):
    return engines.run(tiny, [OFF, *conversations()], guarded=False)


def test_installed_but_not_enabled_leaves_vllm_alone(plain):
    assert plain["worker"].startswith("vllm.")


def test_the_guard_is_in_the_config_that_keys_compiled_graphs(tiny, result):
    assert result["additional_config"]["duc_guard"]["digest"] == tiny.guarded.guard.digest


def test_off_is_plain_vllm_to_the_bit(guarded, plain):
    for (ours,), (theirs,) in zip(guarded["off"], plain["rounds"][0], strict=True):
        assert (ours["tokens"], ours["logprobs"]) == (theirs["tokens"], theirs["logprobs"])


def test_each_mode_in_a_mixed_batch_equals_transformers(tiny, guarded):
    tiny.check(MIXED, guarded["mixed"])


def test_the_modes_differ_from_one_another(guarded):
    assert len({tuple(choice["logprobs"]) for (choice,) in guarded["mixed"][: len(MODES)]}) == len(MODES)
    off, *others = (choice["tokens"] for (choice,) in guarded["mixed"][: len(MODES)])
    assert off not in others


def test_a_mixed_batch_equals_solo_runs(guarded):
    for index in range(len(MODES)):
        ((solo,),), (mixed,) = guarded[f"solo {index}"], guarded["mixed"][index]
        assert solo["tokens"] == mixed["tokens"]
        assert solo["logprobs"] == pytest.approx(mixed["logprobs"], abs=2e-4)


def test_each_of_several_samples_has_its_own_gate(tiny, guarded):
    (choices,) = guarded["sampled"]
    assert len({tuple(choice["tokens"]) for choice in choices}) > 1
    assert any(choice["note"]["acted"] for choice in choices)
    tiny.check(SAMPLED, guarded["sampled"])


def test_the_backstop_ends_a_reply_only_where_it_may(tiny, guarded):
    (ended,), (endless,), (held,) = guarded["ending"]
    assert ended["note"]["ended"] and ended["tokens"][-1] == tiny.tokenizer.eos_token_id
    assert len(ended["tokens"]) < 200 < len(held["tokens"])
    assert len(endless["tokens"]) == 300 and not endless["note"]["ended"]
    assert tiny.tokenizer.eos_token_id not in endless["tokens"]


def test_a_grammar_outranks_the_guard(tiny, guarded):
    ((choice,),) = guarded["grammar"]
    assert choice["note"]["acted"]
    assert re.fullmatch(PATTERN, tiny.tokenizer.decode(choice["tokens"], skip_special_tokens=True))


def test_the_cache_shares_a_reply_up_to_its_first_edited_block(tiny, rounds, guarded):
    prompt, reply = rounds["edited"][0]["prompt"], guarded["edited"][0][0]["tokens"]
    clean_rows = len(prompt) + first_open(Vocabulary.of(tiny.tokenizer), prompt, reply)
    assert len(prompt) // BLOCK < clean_rows // BLOCK < len(prompt + reply) // BLOCK
    assert guarded["after edited"][0][0]["cached"] == clean_rows // BLOCK * BLOCK
    tiny.check(rounds["after edited"], guarded["after edited"])


def test_guarded_requests_reuse_unguarded_blocks(tiny, rounds, guarded):
    assert [choice["cached"] for (choice,) in guarded["after clean"]] == [6 * BLOCK, 2 * BLOCK]
    tiny.check(rounds["after clean"], guarded["after clean"])


def test_a_callers_salt_still_isolates(guarded):
    assert guarded["salted"][0][0]["cached"] == 0


def test_chats_hit_the_cache_as_often_as_in_plain_vllm(guarded, plain):
    ours = [choice["cached"] for turn in range(3) for (choice,) in guarded[f"turn {turn}"]]
    assert ours == [choice["cached"] for turn in plain["rounds"][1:] for (choice,) in turn]
    assert min(ours[4:]) >= 4 * BLOCK


def test_chunked_prefill_and_preemption_change_nothing(engines, tiny):
    result = engines.run(tiny, [MIXED], enable_prefix_caching=False, **CROWDED)
    assert result["counters"]["vllm:num_preemptions"] > 5
    tiny.check(MIXED, result["rounds"][0])


def test_speculation_changes_nothing_in_the_form_that_a_gpu_runs(engines, tiny):
    result = engines.run(tiny, [MIXED], speculative_config=NGRAM, editor="TracedEditor", **CROWDED)
    counters = result["counters"]
    assert counters["vllm:num_preemptions"] > 5
    assert (
        0 < counters["vllm:spec_decode_num_accepted_tokens"] < counters["vllm:spec_decode_num_draft_tokens"]
    )
    tiny.check(MIXED, result["rounds"][0])
