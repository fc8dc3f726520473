"""Records that differ only in their numbers."""

import random

import pytest

from duc_guard.guard.gate import first_open, opening, replay
from tests.guard.samples import STORY

FORMS = {
    "second number": "{0}. Red onion ({0}0)\n",
    "numbered key": '  "item{0}": "Leek",\n',
    "table": "| {0} | Red onion | Spain | 2{0:03} |\n",
    "records on one line": '{{"id": {0}, "name": "Leek"}}, ',
    "functions": "def test_{0}(self):\n    assert find({0}, 7) == 'Leek'\n\n",
    "trials": "Then we try x = {0}, which fails. ",
    "bare counter": "#{0} Red onion\n",
}


def filled(form, numbers):
    return "".join(map(FORMS[form].format, numbers))


@pytest.mark.parametrize("form", FORMS)
def test_a_form_whose_numbers_only_count_is_a_loop_in_the_end(language, form):
    reply = language.encode(filled(form, range(1, 600)))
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


def test_only_after_a_form_was_a_loop_does_another_reopen_it_at_once(language):
    escape, again = language.encode(STORY * 2), language.encode(filled("bare counter", range(1, 30)))
    for loop, reopens in ((filled("trials", range(600)), True), ("It is what it is. " * 9, False)):
        tokens = language.encode(loop)
        tokens = tokens[: first_open(language.vocabulary, [], tokens) + 1] + escape[:60]
        assert replay(language.vocabulary, [], tokens + again).looping[len(tokens) :].any() == reopens
