"""Repetition that the prompt accounts for."""

import random
from itertools import permutations

import pytest

from duc_guard.guard.gate import first_open
from tests.guard.samples import LOOPS, ROMAN, STORY, numbered


@pytest.mark.parametrize(
    "passage", ["All work and no play makes a dull day.\n" * 12, numbered(["To be decided"] * 20)]
)
def test_a_prompt_may_be_copied_but_not_overrun(language, passage):
    prompt = language.encode(f"Copy this:\n{passage}")
    assert first_open(language.vocabulary, [], language.encode(passage)) is not None
    assert first_open(language.vocabulary, prompt, language.encode(passage)) is None
    assert first_open(language.vocabulary, prompt, language.encode(passage * 3)) is not None


@pytest.mark.parametrize(("asked", "copies"), [("4", 4), ("ten", 10), ("twenty-five", 25), ("100", 100)])
@pytest.mark.parametrize("style", ["{1} ", "{1}\n", "{1}, ", "{}. {}\n", "- {1}\n\n"])
@pytest.mark.parametrize(
    "line", ["hello", "Abracadabra", "I will not feed the ferry's goats after midnight."]
)
def test_a_prompts_words_may_be_written_as_many_times_as_it_asks(language, line, style, asked, copies):
    prompt = language.encode(f'Write "{line}" {asked} times.')
    reply, overrun = (language.encode("Sure:\n" + numbered([line] * n, style)) for n in (copies, 500))
    assert first_open(language.vocabulary, prompt, reply) is None
    assert first_open(language.vocabulary, prompt, overrun) is not None


def test_a_request_for_copies_does_not_hide_a_loop_of_other_words(language):
    prompt, reply = language.encode("Write hello 20 times."), language.encode(LOOPS["reasoning cycle"])
    assert first_open(language.vocabulary, prompt, reply) == first_open(language.vocabulary, [], reply) > 0


@pytest.mark.parametrize(
    "echo",
    [
        "The goat is five times as old as the kid. ",
        "The bell of the old ferry rings 255 times in an hour. How long does it take? ",
    ],
)
def test_a_sum_with_times_in_it_does_not_hide_its_own_echo(language, echo):
    prompt, reply = language.encode(echo), language.encode(echo * 6)
    assert first_open(language.vocabulary, prompt, reply) == first_open(language.vocabulary, [], reply) > 0


def test_a_reply_may_restate_the_order_before_its_copies(language):
    prompt = language.encode("Write hello 40 times.")
    reply = language.encode("Here is hello 40 times:\n" + "hello\n" * 40)
    assert first_open(language.vocabulary, prompt, reply) is None


def test_lists_of_numbers_in_the_prompt_do_not_hide_a_loop_that_holds_another(language):
    prompt = language.encode("Sort these: [4, 9, 2, 7, 5, 3, 8], then [6, 1, 5, 9, 2, 8, 4, 7, 3].\n")
    line = language.encode(">>> sort_values([1, 2, 3, 4, 5, 6, 7, 8])\n")
    assert first_open(language.vocabulary, prompt, line * 5) is not None
    assert first_open(language.vocabulary, prompt + line * 12, line * 12) is None


def test_a_phrase_that_the_prompt_repeats_does_not_hide_a_loop_around_it(language):
    phrase = "and so it was said by all of the old ones. "
    prompt, reply = language.encode(phrase * 12), language.encode((STORY + phrase) * 4)
    assert first_open(language.vocabulary, prompt, reply) is not None


@pytest.mark.parametrize("copies", [3, 4, 7])
@pytest.mark.parametrize("words", [3, 8, 13, 20, 40])
def test_a_prompts_few_copies_may_be_copied(language, words, copies):
    passage = (" ".join(STORY.split()[:words]) + ".\n") * copies
    prompt = language.encode(f"Copy this:\n{passage}")
    assert first_open(language.vocabulary, prompt, language.encode(passage)) is None


@pytest.mark.parametrize("listed", ["{}. {}\n", "- {1}\n", "Review {}: {}\n"])
@pytest.mark.parametrize(
    "answered", ["{}. {}\n", "{}. {}\\n", "- {1}\n", "{1}, ", "{}. Sentiment: **{}**\n", '  "{1}",\n']
)
def test_each_item_that_the_prompt_lists_may_get_a_label(language, listed, answered):
    prompt = language.encode("Label these:\n" + numbered(STORY.split()[:30], listed))
    labels = random.Random(0).choices(["Positive", "Negative", "Neutral"], (6, 3, 1), k=120)
    reply, overrun = (language.encode(numbered(labels[:count], answered)) for count in (30, 120))
    assert first_open(language.vocabulary, [], reply) is not None
    assert first_open(language.vocabulary, prompt, reply) is None
    assert first_open(language.vocabulary, prompt, overrun) is not None


@pytest.mark.parametrize("listed", ["{}. {}\n", "| {} | {} |\n", "{},{}\n"])
def test_each_item_or_row_of_the_prompt_may_get_the_same_row(language, listed):
    prompt = language.encode("Check these:\n" + numbered(STORY.split()[:30], listed))
    reply, overrun = (
        language.encode(numbered(["Valid | No fault found"] * count, "| {} | {} |\n")) for count in (30, 90)
    )
    assert first_open(language.vocabulary, [], reply) is not None
    assert first_open(language.vocabulary, prompt, reply) is None
    assert first_open(language.vocabulary, prompt, overrun) is not None


CLASSIFY = "Call each row positive, negative or neutral, and say nothing else.\n"
DRAWS = random.Random(0).choices(["Positive", "Negative", "Neutral"], (6, 3, 1), k=600)


@pytest.mark.parametrize("style", ["{}. {}\n", "{1}\n", "- {1}\n", "{1}, ", "Row {}) {}\n", '  "{1}",\n'])
def test_labels_that_the_prompt_names_may_come_in_any_order(language, style):
    prompt = language.encode(CLASSIFY)
    reply, overrun = (language.encode(numbered(draws, style)) for draws in (DRAWS[:80], DRAWS))
    assert first_open(language.vocabulary, [], reply) is not None
    assert first_open(language.vocabulary, prompt, reply) is None
    assert first_open(language.vocabulary, prompt, overrun) is not None


def test_named_labels_after_a_colon_have_only_their_allowance(language):
    prompt = language.encode(CLASSIFY)
    reply, overrun = (language.encode(numbered(draws, "Row {}: {}\n")) for draws in (DRAWS[:80], DRAWS))
    assert first_open(language.vocabulary, prompt, reply) is None
    assert first_open(language.vocabulary, prompt, overrun) is not None


@pytest.mark.parametrize(
    "draws",
    [
        ["Neutral"] * 8,
        ["Positive", "Negative"] * 7,
        DRAWS[:20] + ["Neutral"] * 40,
        DRAWS[:20] + ["Positive", "Negative"] * 10,
    ],
)
def test_named_labels_in_a_regular_order_are_a_loop(language, draws):
    assert first_open(language.vocabulary, language.encode(CLASSIFY), language.encode(numbered(draws))) > 0


def test_a_prompt_of_a_few_tokens_names_labels_too(language):
    reply = language.encode(numbered(random.Random(0).choices(["Yes", "No"], k=40)))
    assert first_open(language.vocabulary, [], reply) is not None
    assert first_open(language.vocabulary, language.encode("Yes or no?"), reply) is None


def test_permutations_of_the_prompts_words_are_no_loop(language):
    prompt = language.encode("List every order of red, green, blue and black.")
    lines = [", ".join(order) for order in permutations(["red", "green", "blue", "black"])]
    assert first_open(language.vocabulary, prompt, language.encode(numbered(lines))) is None


def test_items_that_the_prompt_counts_in_roman_numerals_may_get_labels(language):
    prompt = "".join(f"{numeral}. {word}\n" for numeral, word in zip(ROMAN, STORY.split(), strict=False))
    reply = language.encode("".join(f"{numeral}. Positive\n" for numeral in ROMAN))
    assert first_open(language.vocabulary, language.encode(prompt), reply) is None


def test_reasoning_does_not_use_up_the_labels(chat):
    prompt = chat.encode("Label these:\n" + numbered(STORY.split()[:20]))
    thought = "<think>" + "".join(f"Case {number} is plain.\n" for number in range(60)) + "</think>"
    assert first_open(chat.vocabulary, prompt, chat.encode(thought + numbered(["Positive"] * 20))) is None


def test_a_list_in_the_prompt_does_not_hide_a_loop_of_prose(language):
    prompt, reply = language.encode("Rules:\n" + numbered(STORY.split())), language.encode(STORY * 4)
    assert first_open(language.vocabulary, prompt, reply) == first_open(language.vocabulary, [], reply) > 0


def test_a_number_of_times_far_back_in_a_prompt_is_no_request(language):
    reply, remark = language.encode("We wait here. " * 20), "We wait here 100 times longer.\n"
    assert first_open(language.vocabulary, language.encode(STORY * 12 + remark), reply) is None
    assert first_open(language.vocabulary, language.encode(remark + STORY * 12), reply) is not None
