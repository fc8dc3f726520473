"""Records that differ only in their numbers."""

import json
import random
from itertools import accumulate

import pytest

from duc_guard.guard.gate import first_open, opening, replay
from tests.guard.samples import STORY, numbered, ordinal

FORMS = {
    "second number": "{0}. Red onion ({0}0)\n",
    "numbered key": '  "item{0}": "Leek",\n',
    "table": "| {0} | Red onion | Spain | 2{0:03} |\n",
    "records on one line": '{{"id": {0}, "name": "Leek"}}, ',
    "functions": "def test_{0}(self):\n    assert find({0}, 7) == 'Leek'\n\n",
    "trials": "Then we try x = {0}, which fails. ",
    "bare counter": "#{0} Red onion\n",
    "citations": "[{0}]",
    "listed citations": "[{0}], ",
}


def filled(form, numbers):
    return "".join(map(FORMS[form].format, numbers))


@pytest.mark.parametrize("form", FORMS)
def test_a_form_whose_numbers_only_count_is_a_loop_in_the_end(language, form):
    reply = language.encode(filled(form, range(1, 1200)))
    verdict = replay(language.vocabulary, language.encode("Name 50 foods of 2027, by 10:00."), reply)
    free = max(2048, len(language.encode(filled(form, range(1, 101)))))
    assert free <= opening(verdict) < free + 100
    assert verdict.ending[-1]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_may_count_down_or_hold_data(language, form):
    for numbers in (range(700, 0, -1), sorted(random.Random(0).sample(range(100, 1000), 700))):
        assert first_open(language.vocabulary, [], language.encode(filled(form, numbers))) is None


@pytest.mark.parametrize(
    "prompt", ["Count to 350.", "Make 1,000 of them.", "Up to 2000.", "Do these:\n" + "- Leek\n" * 350]
)
def test_a_form_may_count_as_far_as_the_prompt_says(language, prompt):
    reply = language.encode(filled("trials", range(600)))
    assert first_open(language.vocabulary, language.encode(prompt), reply) is None


@pytest.mark.parametrize("separator", [", ", "\n", " "])
def test_plain_counting_is_never_a_loop(language, separator):
    reply = language.encode(separator.join(map(str, range(2500))))
    assert first_open(language.vocabulary, [], reply) is None


@pytest.mark.parametrize("width", [2, 30, 1500])
@pytest.mark.parametrize("indent", [None, 1])
def test_nor_is_a_matrix_that_counts(language, width, indent):
    matrix = [list(range(first, first + width)) for first in range(0, 3000, width)]
    assert first_open(language.vocabulary, [], language.encode(json.dumps(matrix, indent=indent))) is None


def test_only_after_a_form_was_a_loop_does_another_reopen_it_at_once(language):
    escape, again = language.encode(STORY * 2), language.encode(filled("bare counter", range(1, 30)))
    for loop, reopens in ((filled("trials", range(600)), True), ("It is what it is. " * 9, False)):
        tokens = language.encode(loop)
        tokens = tokens[: first_open(language.vocabulary, [], tokens) + 1] + escape[:60]
        assert replay(language.vocabulary, [], tokens + again).looping[len(tokens) :].any() == reopens


CHEESES = [
    {"name": "Brie", "year": 1815, "summary": "A soft cheese from the plains east of Paris."},
    {"name": "Feta", "year": 1898, "summary": "A white cheese that is kept in brine."},
]


@pytest.mark.parametrize("cycle", [1, 2])
@pytest.mark.parametrize("indent", [None, 2])
def test_wordy_records_under_an_index_are_a_loop_sooner_unless_the_prompt_gave_them(language, cycle, indent):
    reply = language.encode(json.dumps([{"id": n, **CHEESES[n % cycle]} for n in range(60)], indent=indent))
    opened = first_open(language.vocabulary, language.encode("List 60 cheeses as JSON."), reply)
    assert 768 <= opened < 1000
    assert "}" in language.tokenizer.decode(reply[opened])
    for prompt in (f"Copy these, each with an id: {CHEESES}", "Describe:\n" + "- A cheese\n" * 60):
        assert first_open(language.vocabulary, language.encode(prompt), reply) is None


def test_wordy_records_with_another_number_that_changes_are_data(language):
    reply = language.encode(json.dumps([{"id": n, **CHEESES[0], "year": 1900 + n} for n in range(60)]))
    assert first_open(language.vocabulary, [], reply) is None


def test_a_form_may_count_in_ordinals(language):
    reply = language.encode("".join(f"The {ordinal(n)} reason is that it is good. " for n in range(300)))
    assert 2048 <= first_open(language.vocabulary, [], reply) < 2148


@pytest.mark.parametrize("heading", ["Chapter {}", "## Part {}", "[Verse {}]", "**Test case {}**"])
@pytest.mark.parametrize("text", [STORY, " ".join(random.Random(0).choices(STORY.split(), k=200))])
def test_one_section_under_a_rising_heading_is_a_loop_unless_the_prompt_asks_for_as_many(
    language, heading, text
):
    section = heading + "\n{}\n\n"
    reply = language.encode(numbered([text] * 20, section))
    copies = len(language.encode(numbered([text] * 6, section)))
    assert 768 <= first_open(language.vocabulary, [], reply) < max(copies, 950)
    assert first_open(language.vocabulary, language.encode("Write 20 of them."), reply) is None


@pytest.mark.parametrize(
    "section",
    ["### Week {}\n- What went well?\n- What could be better?\n- Goals:\n\n", "x = {}\n" + STORY + "\n"],
)
def test_a_short_section_or_one_whose_number_is_no_heading_is_not(language, section):
    reply = language.encode("".join(map(section.format, range(1, 53))))
    assert first_open(language.vocabulary, [], reply) is None


SECONDS = list(accumulate(random.Random(0).choices(range(1, 6), k=400)))


def stamped(line):
    rng = random.Random(0)
    return "".join(
        line.format(index=index, time=f"{second // 60:02}:{second % 60:02}", noise=rng.randint(100, 999))
        for index, second in enumerate(SECONDS)
    )


@pytest.mark.parametrize(
    "line",
    [
        "{time} Thank you for watching.\n",
        "[00:{time}] Speaker 1: Thank you for watching.\n",
        "{time}.{noise} --> {time}.999\nThank you for watching.\n\n",
        "{index}\n00:{time},000 --> 00:{time},900\nThank you for watching.\n\n",
    ],
)
def test_one_caption_under_changing_times_is_a_loop_in_the_end(language, line):
    reply = language.encode(stamped(line))
    verdict = replay(language.vocabulary, language.encode("Transcribe these 45 minutes."), reply)
    assert 2048 <= opening(verdict) < 4000
    assert verdict.ending[-1]
    for prompt in ("Write 400 lines.", "Give times to this.\nSpeaker: Thank you for watching."):
        assert first_open(language.vocabulary, language.encode(prompt), reply) is None


@pytest.mark.parametrize(
    "line",
    [
        "{time}\n",
        "{time},{noise},Server room\n",
        "{time} The load is {noise} watts\n",
        "Runner {index} finished in {time}\n",
        "| {index} | {time} | Finished |\n",
    ],
)
def test_times_may_be_data_or_come_with_it(language, line):
    assert first_open(language.vocabulary, [], language.encode(stamped(line))) is None
