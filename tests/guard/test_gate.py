import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.guard.allowances import WORDS_ALLOWANCE
from duc_guard.guard.controller import Controller
from duc_guard.guard.gate import first_open, opening, replay
from duc_guard.guard.history import RING
from duc_guard.guard.manifest import Mix
from tests.guard.samples import FOODS, LOOPS, WANTED, numbered

FEW_LARGE_TOKENS = {"blank lines", "code fences", "quoted titles"}  # Too few to pass the allowance.


@pytest.mark.parametrize("kind", LOOPS)
def test_opens_on_loops(language, kind):
    copies = 3 if language.is_large and kind in FEW_LARGE_TOKENS else 1
    assert first_open(language.vocabulary, [], language.encode(LOOPS[kind] * copies)) is not None


@pytest.mark.parametrize("kind", WANTED)
def test_stays_shut_on_wanted_repetition(language, kind):
    reply = language.encode(WANTED[kind])
    if kind == "base64" and language.is_large:  # Two letters a token would pass the allowance.
        reply = reply[:190]
    assert first_open(language.vocabulary, [], reply) is None


@pytest.mark.parametrize("period", [1, 2, 7, 50, 300, 2000])
def test_opens_in_the_third_or_fourth_copy_or_within_48_tokens(base, period):
    kinds = base.vocabulary.kinds
    words = (kinds.word & ~kinds.glued & ~kinds.code).nonzero()[:, 0].tolist()
    unit = random.Random(period).sample(words, period)
    opened = first_open(base.vocabulary, [], unit * max(4, 60 // period))
    assert 2 * period <= opened < max(4 * period, 48)


def test_a_long_line_that_ends_in_numbers_opens_it_by_the_fourth_copy(chat):
    line = chat.encode("    >>> multiply({3: 7, 2: 5}, 4)  # = 3**7 * 2**5 * 4 = 279936\n")
    assert 2 * len(line) < first_open(chat.vocabulary, [], line * 12) < 4 * len(line)


@pytest.mark.parametrize("separators", [(" ", "\n\n"), ('"\n\n"', " "), (" \xa0", " \xa0"), ("\n- ", "\n")])
def test_opens_as_the_third_copy_ends_whatever_separates_the_copies(language, separators):
    sentence = "We had not slept on the ferry since the fog came down over the harbour."
    copies = language.encode("".join(sentence + each for each in separators) + sentence)
    opened = first_open(language.vocabulary, [], copies + language.encode(" " + sentence))
    assert abs(opened - len(copies)) <= 3


def test_opens_as_the_third_copy_ends_where_a_loop_begins_within_a_sentence(language):
    lead, clause = (
        language.encode("So they told us"),
        language.encode(" that the ferry had gone and the fog was down over the harbour and"),
    )
    assert first_open(language.vocabulary, [], lead + clause * 4) == len(lead + clause * 3) - 1
    short = language.encode(" that the fog was down and")
    assert first_open(language.vocabulary, [], lead + short * 9) == len(lead + short) + WORDS_ALLOWANCE - 1


def test_a_table_opens_it_at_the_end_of_a_row_and_then_strains_it(language):
    reply = language.encode(LOOPS["table of one row"])
    verdict = replay(language.vocabulary, [], reply)
    assert language.tokenizer.decode(reply[: opening(verdict) + 1]).endswith("\n")
    assert verdict.ending[-1]


@pytest.mark.parametrize("style", ["**{}**. {}\n", "**Step {}**: {}\n"])
def test_opens_on_a_list_whose_counters_are_bold_and_their_marks_not(chat, style):
    assert first_open(chat.vocabulary, [], chat.encode(numbered(["Stir the pot"] * 8, style))) is not None


@pytest.mark.parametrize("style", ["{}、{}\n", "（{}）{}\n", "{}：{}\n", "第{}步：{}\n"])
def test_chinese_numerals_count_a_list(chinese, style):
    numerals = [*"一二三四五六七八九十", "十一", "十二", "十三", "十四"]
    looping, counting = ("".join(style.format(n, item) for n in numerals) for item in ("请稍等。", ""))
    assert first_open(chinese.vocabulary, [], chinese.encode(looping)) is not None
    assert first_open(chinese.vocabulary, [], chinese.encode(counting)) is None


@pytest.mark.parametrize("style", ["第{}步：{}\n", "**第{}天：** {}\n"])
def test_digits_count_a_list_within_a_chinese_ordinal(large, style):
    assert first_open(large.vocabulary, [], large.encode(numbered(["请稍等。"] * 12, style))) is not None


@pytest.mark.parametrize(
    "items",
    [
        ["苹果、", "香蕉、", "橙子、", "葡萄、", "西瓜、"],
        ["تفاح، ", "موز، ", "برتقال، ", "عنب، "],
        ["मुझे नहीं पता। ", "यह सही है। ", "फिर से देखो। "],
    ],
)
def test_opens_on_shuffled_items_in_other_scripts(large, items):
    reply = large.encode("".join(random.Random(0).choices(items, k=30)))
    assert first_open(large.vocabulary, [], reply) is not None


def test_a_block_of_code_has_its_allowance_whatever_it_holds(chat):
    output = "Hello, World!\n" * 10
    assert first_open(chat.vocabulary, [], chat.encode(f"This prints:\n```\n{output}```")) is None
    assert first_open(chat.vocabulary, [], chat.encode(f"This prints:\n```\n{output * 2}")) is not None
    assert first_open(chat.vocabulary, [], chat.encode(f"```\nrun\n```\n{output}")) is not None


fragments = st.sampled_from(
    [
        " go",
        " Go",
        " stop",
        "ing",
        ".",
        ",",
        "\n",
        "1",
        "2",
        "a",
        "b)",
        "II",
        " X",
        "iv",
        ". ",
        " ",
        "{",
        '"',
        "-",
        "3:",
        " |",
        "\n| 1 |",
        "请",
        "\\n",
        "th",
        "<p>",
        " rows",
        "</think>",
        "<think>",
    ]
)
texts = st.lists(
    st.tuples(st.lists(fragments, min_size=1, max_size=8), st.integers(1, 30)), min_size=1, max_size=6
).map(lambda parts: "".join("".join(unit) * copies for unit, copies in parts))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(texts, texts, st.randoms(use_true_random=False))
def test_verdicts_do_not_depend_on_batching_drafts_or_a_slots_past(chat, first, second, random):
    replies = [chat.encode(first)[:300], chat.encode(second)[:300]]
    controller = Controller(chat.vocabulary, slots=2)
    controller.admit(0, Mix(), [], chat.encode(" go" * 200))
    for slot in (0, 1):
        controller.admit(slot, Mix(), [])
    levels = [[], []]
    while live := [slot for slot in (0, 1) if len(levels[slot]) < len(replies[slot])]:
        rows, accepted = [], []
        for slot in live:
            done = len(levels[slot])
            tokens = replies[slot][done : done + random.randint(1, 24)]
            rejected = random.choices(replies[slot], k=random.randint(0, 4))
            rows += [(slot, done + offset, token) for offset, token in enumerate(tokens + rejected)]
            accepted += [True] * len(tokens) + [False] * len(rejected)
        slots, indices, tokens = torch.tensor(rows).T
        verdict = controller.decide(slots, indices, tokens).verdict
        for slot, level, keep in zip(slots.tolist(), verdict.level.tolist(), accepted, strict=True):
            levels[slot] += [level] * keep
    assert levels == [replay(chat.vocabulary, [], reply).level.tolist() for reply in replies]


def test_a_reply_that_outlasts_the_rings_is_judged_as_a_short_one(base):
    words = (base.vocabulary.kinds.word & ~base.vocabulary.kinds.glued).nonzero()[:, 0].tolist()
    loop = base.encode("\n" + numbered(FOODS * 8))
    short, long = (replay(base.vocabulary, [], words[:count] + loop).level for count in (50, 2 * RING - 40))
    assert short.any()
    assert long[-len(loop) :].tolist() == short[-len(loop) :].tolist()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(-5, 60_000), min_size=1, max_size=12), st.integers(0, 5000))
def test_unknown_tokens_and_unjudged_gaps_stay_within_the_tables(chat, unit, start):
    controller, tokens = Controller(chat.vocabulary, slots=1), torch.tensor(unit * 100)
    controller.admit(0, Mix(backstop=1), unit * 2, end_token=0)
    decision = controller.decide(torch.zeros_like(tokens), start + torch.arange(len(tokens)), tokens)
    assert decision.adjustments["tokens"].max() < chat.vocabulary.blank
