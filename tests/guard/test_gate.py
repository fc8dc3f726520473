import base64
import json
import random
import string
from itertools import chain, islice, permutations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.guard.controller import Controller
from duc_guard.guard.gate import MAX_HOLD, MAX_LEVEL, first_open, opening, replay
from duc_guard.guard.history import RING
from duc_guard.guard.manifest import Mix

FOODS = ["Leek", "Red onion", "Carrot", "Spinach", "Sweet potato", "Kale"]
STORY = (
    "The ferry left before dawn, carrying mail, two goats and a piano. Nobody aboard had slept. "
    "By noon the fog lifted over cliffs white with birds, and the captain, who disliked speeches, "
    "pointed at a harbour no chart had mentioned. They landed anyway. "
)
SONG = "".join(
    f"{verse}.\nRow on, my friends, row on and on until the morning light.\n" for verse in STORY.split(". ")
)
SOURCE = "".join(
    f"def {name}(self, other):\n    if other is None:\n"
    f"        raise ValueError('{name}')\n    return self.{name}\n\n"
    for name in ["north", "south", "east", "west", "upper", "lower", "inner", "outer"]
)


def numbered(items, style="{}. {}\n"):
    return "".join(style.format(number, item) for number, item in enumerate(items, 1))


ROMAN = [
    "X" * tens + units
    for tens in range(4)
    for units in ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
][1:]
rng = random.Random(0)
LOOPS = {
    "single token": "a calm" + " blue" * 60,
    "unbroken word": "Token" * 80,
    "under a grammar": '{"note": "' + "see above: " * 40,
    "whitespace": '{"id": 7,' + "\n \n\t" * 200,
    "reasoning cycle": "Wait, check the sum. So it is three. " * 6,
    "long block": SOURCE * 4,
    "chinese": "请稍等。" * 30,
    "russian": "Я не знаю, что сказать. " * 8,
    "arabic": "لا أعرف ماذا أقول. " * 8,
    "ocr": "Lot 4, sold. " * 15,
    "mutating": " ".join(rng.choice(["rows", "row", "Rows", "rowsA", "rows"]) for _ in range(200)),
    "blank lines": "The end." + "\n" * 1000,
    "empty items": numbered([""] * 60, "{}.{}\n"),
    "code fences": "".join(rng.choice(["```\n\n", "```\n\n\n"]) for _ in range(60)),
    "engine fault": "!\u200b" * 300,
    "numbered item": numbered(["Pleased"] * 14),
    "bold numbered item": numbered(["Pleased"] * 14, "**{}.** {}\n"),
    "endless labels": numbered(["Pleased", "Glad"] * 125, "{}: {}\n"),
    "endless statuses": numbered(["closed"] * 200, "Port {}: {}\n"),
    "alphabet again": json.dumps([*string.ascii_lowercase] * 4),
    "one letter": numbered("B" * 20),
    "endless cells": "<tr>" + "<td></td>" * 200,
    "tool calls": '<tool_call>\n{"name": "search", "arguments": {"query": "rain"}}\n</tool_call>\n' * 5,
    "unknown tokens": " <unk>" * 30,
    "tagged item": "<ul>\n" + "  <li>Leek</li>\n" * 12,
    "tagged lines": "<p>\n  Leek\n</p>\n" * 12,
    "endless array": json.dumps([None] * 300),
    "numbered speakers": "Speaker 1: Yes\nSpeaker 2: No\n" * 6,
    "steps": numbered(["Stir the pot"] * 10, "Step {}: {}\n"),
    "later steps": "".join(f"Step {number}: Stir the pot\n" for number in range(37, 47)),
    "steps down": "".join(f"Step {number}: Stir the pot\n" for number in range(20, 10, -1)),
    "counter on its own line": numbered(["Pleased"] * 14, "{}.\n{}\n"),
    "bracketed counter": numbered(["Pleased"] * 14, "{}) {}\n"),
    "dashed counter": numbered(["Pleased"] * 14, "{} - {}\n"),
    "items that begin with a number": numbered(["1984 by George Orwell"] * 10),
    "commands": numbered(["`git status`"] * 14, "{}) {}\n"),
    "headed commands": numbered(["`git status`"] * 14, "Step {}: {}\n"),
    "chinese steps": numbered(["请稍等。"] * 14, "Step {}: {}\n"),
    "unspaced items": numbered(["Pleased"] * 14, "{}、{}\n"),
    "references": numbered(["Smith, J. The history of rivers."] * 12, "[{}] {}\n"),
    "quoted references": numbered(['"I am a cat."'] * 12, "[{}] {}\n\n"),
    "bold item after a bracket": numbered(["**Leek**: a green vegetable"] * 10, "{}) {}\n"),
    "quoted steps": numbered(['"Stir the pot."'] * 10, "Step {}: {}\n"),
    "lettered item": "".join(f"{letter}) A girl sits on a bench.\n" for letter in "abcdefgh"),
    "lettered in brackets": "".join(f"({letter}) Plate thickness (mm)\n\n" for letter in "abcdefghij"),
    "lettered with dots": "".join(f"{letter}. A girl sits on a bench.\n" for letter in "ABCDEFGH"),
    "dashed headings": numbered(["Walk to the old town"] * 8, "Day {} - {}\n"),
    "questions": numbered(["What is it?"] * 10, "Q{}: {}\n"),
    "roman counters": "".join(f"{numeral}. Pleased\n" for numeral in ROMAN[:14]),
    "long roman counters": "".join(
        f"({numeral.lower()}) A girl sits on a bench.\n" for numeral in ROMAN[25:30]
    ),
    "roman headings": "".join(f"Chapter {numeral}: The long way home\n" for numeral in ROMAN[:8]),
    "headed copies": numbered([STORY] * 5, "Example {}:\n{}\n\n"),
    "outline": numbered(["Make a list of the best artworks."] * 8, "1.2.1.1{}. {}\n"),
    "long counters": "".join(f"{number}. Pleased\n" for number in range(995, 1015)),
    "cycle": numbered(FOODS * 4),
    "shuffled cycle": numbered(rng.choice(FOODS) for _ in range(40)),
    "quoted titles": '"The Ghost Within"\n\n' * 6,
    "bold titles": "**The Ghost Within**\n\n" * 6,
    "spaced stops": "".join(
        f"The town lies in the {rng.choice(['north', 'south'])} of the county . " for _ in range(9)
    ),
    "nesting": "".join(
        f'{"  " * depth}"child": {{\n{"  " * depth}  "name": "Root",\n' for depth in range(14)
    ),
    "empty brackets": "print" + "()" * 200,
    "quotation marks": "wrote:" + " >>" * 90,
    "list on one line": "Try these: " + numbered(["Red onion"] * 14, "{}. {} "),
    "cycle of results": "The count is 2. The count is 3. " * 6,
    "table of one row": numbered(["Red onion | Spain | 2015"] * 18, "| {} | {} |\n"),
    "padded table": numbered(["Red onion | Spain | 2015"] * 18, "| {:<4} | {} |\n"),
    "table of two rows": numbered(['"Leek" | Wales | 1990', "Kale | Peru | 1990"] * 10, "| {} | {} |\n"),
    "table of long rows": numbered([STORY] * 6, "| {} | {} |\n"),
    "table of a cycle": numbered([f"{food} | Spain | 2015" for food in FOODS] * 16, "| {} | {} |\n"),
    "endless table of labels": numbered(["Leek"] * 400, "| {} | {} |\n"),
    "csv": numbered(["Red onion,A sweet bulb"] * 20, "{},{}\n"),
    "tsv": numbered(["Red onion\tA sweet bulb"] * 20, "{}\t{}\n"),
    "sql rows": numbered(["'Red onion', 'A sweet bulb'"] * 20, "  ({}, {}),\n"),
    "comma list": ", ".join(rng.choice(FOODS).lower() for _ in range(80)),
}
WANTED = {
    "code edit": json.dumps({"old": SOURCE, "new": SOURCE.replace("None", "False", 1)}),
    "second copy": STORY * 2,
    "second copy of code": SOURCE * 2,
    "second copy of a list": numbered(FOODS) * 2,
    "chorus": SONG,
    "second copy of a song": SONG * 2,
    "second copy of a song with a long chorus": "".join(
        f"{verse}.\nRow on, my friends.\nHeave away, all.\n" for verse in STORY.split(". ")[:-1]
    )
    * 2,
    "new sentences of old phrases": " ".join(
        f"The {prize} for the best film of the year, as it happens, went to the {film} of the two."
        for prize in ("medal", "cup", "shield", "crown")
        for film in ("first", "second")
    ),
    "initials in a third copy": (
        "Mail from the U.S. Navy reached J.R.R. Tolkien at the end of a wet week. " * 3
    )[:-25],
    "like sentences": "We looked for the key in the long grass, and for the key in the long grass. " * 2,
    "results in words": "".join(f"The count is {number}.\n" for number in range(60)),
    "results within steps": numbered(
        f"Divide 391 by {number}. If nothing is left over, it is no prime." for number in range(20, 40)
    ),
    "results within spaced steps": numbered(
        (f"Try x = {number}. That is too small, so we go on." for number in range(20, 40)), "Step {}: {}\n\n"
    ),
    "sea shanty": "What shall we do with a drunken sailor?\n" * 3 + "Early in the morning!",
    "short output": "This prints:\n" + "Hello, World!\n" * 5,
    "champions by year": "".join(f"{year}: Golden State Warriors\n" for year in range(2010, 2020)),
    "champions by season": "".join(f"- 20{n}-{n + 1}: Golden State Warriors\n" for n in range(10, 20)),
    "winners after a dash": "".join(f"{year} - Rafael Nadal of Spain\n" for year in range(2005, 2015)),
    "findings": "".join(f"Line {line}: The semicolon is missing.\n" for line in (3, 17, 22, 41, 58, 90, 112)),
    "divisors": "".join(f"{prime} - no, it leaves a rest\n" for prime in (2, 3, 5, 7, 11, 13, 17, 19)),
    "timetable": "".join(f"{hour}:00: Free for meetings with the team\n" for hour in range(1, 20)),
    "versions": "".join(f"Version 1.0.{patch}: Bug fixes and small changes\n" for patch in range(9)),
    "board of tags": '<div class="board">\n' + '  <div class="cell"></div>\n' * 16,
    "blank rows": ("<tr>\n" + "  <td></td>\n" * 4 + "</tr>\n") * 5,
    "closing tags": "".join("  " * depth + "</div>\n" for depth in range(12, 0, -1)),
    "results on one line": "".join(f"Add 1 to get {number}. " for number in range(60)),
    "equations on one line": "".join(f"Then we try x = {number}. " for number in range(60)),
    "years": " ".join(f"The cup was won again in {year}." for year in range(1950, 1990)),
    "numbered parameters": f"def solve({', '.join(f'x{number}: float' for number in range(30))}):",
    "numbered fields": "class Row:\n" + numbered(["float"] * 30, "    x{}: {}\n"),
    "capitalised fields": "class Row:\n" + numbered(["float"] * 30, "    Field{}: {}\n"),
    "numbered yaml keys": numbered(["string"] * 30, "col{}: {}\n"),
    "numbered settings": numbered(["enabled"] * 30, "WORKER_{}: {}\n"),
    "parity": numbered(["odd", "even"] * 50, "{}: {}\n"),
    "statuses": numbered(["closed"] * 40, "Port {}: {}\n"),
    "answer key": numbered(random.Random(1).choices("ABCD", k=60)),
    "moves": numbered(" -> ".join(rng.sample("ABC", 2)) for _ in range(60)),
    "empty board": "board = [\n" + f"    {[None] * 8},\n" * 8,
    "dotted board": "board = [\n" + f"    {['.'] * 8},\n" * 8,
    "booleans": json.dumps([[False] * 10] * 10),
    "calendar": numbered(["Friday", "Saturday", "Sunday"] * 10, "March {} - {}\n"),
    "json keys": json.dumps([{"sku": number} for number in range(200)]),
    "json records": json.dumps(
        [{"id": n, "kind": "box", "open": True, "tags": []} for n in range(60)], indent=2
    ),
    "doubling": "谢谢，我们慢慢看看，好好想想。",
    "base64": base64.b64encode(b"RIFF" + bytes(300)).decode(),
    "dot leaders": "".join(f"{food} {'. ' * 45}{page}\n" for page, food in enumerate(FOODS)),
    "padding": "name" + " " * 120 + "value",
    "blank table": "| Name | Day | Room |\n" + "| | | |\n" * 25,
    "parity table": numbered(["No | Odd", "Yes | Even"] * 50, "| {} | {} |\n"),
    "table to fill in": numbered(["TBD | TBD"] * 31, "| {} | {} |\n"),
    "weekly plan": numbered([f"{food} soup | Bread | 2 bowls" for food in FOODS] * 5, "| {} | {} |\n"),
    "champions": "".join(f"| {year} | Boston Celtics | Red Auerbach |\n" for year in range(1950, 1980)),
    "payments": numbered(["$500.00 | $20.00 | Paid"] * 36, "| {} | {} |\n"),
    "table of zeros": numbered(["0 | 0 | 0"] * 300, "| {} | {} |\n"),
    "table of squares": "".join(f"| {n} | The square is | {n * n} |\n" for n in range(300)),
    "second copy of a table": numbered(
        [f"{one} with {other} | Soup | 2015" for one in FOODS * 2 for other in STORY.split()[:9]][:54],
        "| {} | {} |\n",
    )
    * 2,
    "alphabet": "".join(f"{letter}{mark}\n" for mark in ("", ".", ")") for letter in string.ascii_uppercase),
    "alphabet in brackets": "".join(f"({letter})\n" for letter in string.ascii_lowercase),
    "blank form": numbered([""] * 15, "{}.{}\n"),
    "month planner": numbered([""] * 31, "Day {}:{}\n"),
    "blank fields": numbered(["Name:\nDate:\nPhone number:\nHome address:\n"] * 10, "Entry {}:\n{}\n"),
    "switch": numbered(["return true;"] * 20, "case {}:\n{}\n"),
    "numbered alphabet": numbered(string.ascii_uppercase),
    "table rule": "| a | b |\n" + "|---" * 30 + "|\n",
    "counting": ", ".join(map(str, range(400))),
    "counting in roman numerals": ", ".join(ROMAN) + "\n" + "\n".join(ROMAN).lower(),
    "kings": "".join(f"Louis {numeral}\n" for numeral in ROMAN) + numbered(f"John {each}." for each in ROMAN),
    "counting by lines": "\n".join(map(str, range(400))),
    "decimals": "\n".join(f"{number}.5" for number in range(200)),
    "times table": "".join(f"7 x {number} = {7 * number}\n" for number in range(60)),
    "times table in words": "".join(f"7 times {number} is {7 * number}.\n" for number in range(60)),
    "subtractions": "".join(f"{number} - x = {number - 4}\n" for number in range(60)),
    "log lines": numbered(["INFO - Heartbeat received"] * 40, "09:30:{:02} - {}\n"),
    "dates": numbered(["No events planned"] * 30, "2024-01-{:02} - {}\n"),
    "file names": numbered(["txt is missing"] * 40, "{}.{}\n"),
    "assertions": numbered(["== True"] * 40, "assert is_valid({}) {}\n"),
    "histogram": numbered(["0"] * 100, "{}: {}\n"),
    "calls": "".join(f"print({number})\n" for number in range(100)),
    "subscripts": numbered(["and ready:"] * 40, "if cell[{}] {}\n"),
    "timestamps": numbered(["Heartbeat received"] * 40, "[09:30:{:02}] {}\n"),
    "inline mapping": "{" + numbered(['"vacant"'] * 60, "{}: {}, "),
    "indented mapping": "{\n" + numbered(['"vacant"'] * 60, "    {}: {},\n"),
    "zero matrix": json.dumps([[0] * 10] * 10),
    "bit table": "\n".join(" ".join(f"{number:07b}") for number in range(128)),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_opens_on_loops(language, kind):
    assert first_open(language.vocabulary, [], language.encode(LOOPS[kind])) is not None


@pytest.mark.parametrize("kind", WANTED)
def test_stays_shut_on_wanted_repetition(language, kind):
    assert first_open(language.vocabulary, [], language.encode(WANTED[kind])) is None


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


@pytest.mark.parametrize("separators", [(" ", "\n\n"), ('"\n\n"', " "), (" \xa0", " \xa0"), ("\n- ", "\n")])
def test_opens_as_the_third_copy_ends_whatever_separates_the_copies(language, separators):
    sentence = "We had not slept on the ferry since the fog came down over the harbour."
    copies = language.encode("".join(sentence + each for each in separators) + sentence)
    opened = first_open(language.vocabulary, [], copies + language.encode(" " + sentence))
    assert abs(opened - len(copies)) <= 3


@pytest.mark.parametrize("listed", ["{}. {}\n", "- {1}\n", "Review {}: {}\n"])
@pytest.mark.parametrize(
    "answered", ["{}. {}\n", "- {1}\n", "{1}, ", "{}. Sentiment: **{}**\n", '  "{1}",\n']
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


def test_a_table_opens_it_at_the_end_of_a_row_and_then_strains_it(language):
    reply = language.encode(LOOPS["table of one row"])
    verdict = replay(language.vocabulary, [], reply)
    assert reply[first_open(language.vocabulary, [], reply)] == language.token("\n")
    assert verdict.ending[-1]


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
    "draws", [["Neutral"] * 8, ["Positive", "Negative"] * 7, DRAWS[:20] + ["Neutral"] * 40]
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


@pytest.mark.parametrize("style", ["**{}**. {}\n", "**Step {}**: {}\n"])
def test_opens_on_a_list_whose_counters_are_bold_and_their_marks_not(chat, style):
    assert first_open(chat.vocabulary, [], chat.encode(numbered(["Stir the pot"] * 8, style))) is not None


@pytest.mark.parametrize("style", ["{}、{}\n", "（{}）{}\n", "{}：{}\n"])
def test_chinese_numerals_count_a_list(chinese, style):
    numerals = [*"一二三四五六七八九十", "十一", "十二", "十三", "十四"]
    looping, counting = ("".join(style.format(n, item) for n in numerals) for item in ("请稍等。", ""))
    assert first_open(chinese.vocabulary, [], chinese.encode(looping)) is not None
    assert first_open(chinese.vocabulary, [], chinese.encode(counting)) is None


def test_items_that_the_prompt_counts_in_roman_numerals_may_get_labels(language):
    prompt = "".join(f"{numeral}. {word}\n" for numeral, word in zip(ROMAN, STORY.split(), strict=False))
    reply = language.encode("".join(f"{numeral}. Positive\n" for numeral in ROMAN))
    assert first_open(language.vocabulary, language.encode(prompt), reply) is None


def test_a_block_of_code_has_its_allowance_whatever_it_holds(chat):
    output = "Hello, World!\n" * 10
    assert first_open(chat.vocabulary, [], chat.encode(f"This prints:\n```\n{output}```")) is None
    assert first_open(chat.vocabulary, [], chat.encode(f"This prints:\n```\n{output * 2}")) is not None
    assert first_open(chat.vocabulary, [], chat.encode(f"```\nrun\n```\n{output}")) is not None


def test_reasoning_does_not_use_up_the_labels(chat):
    prompt = chat.encode("Label these:\n" + numbered(STORY.split()[:20]))
    thought = "<think>" + "".join(f"Case {number} is plain.\n" for number in range(60)) + "</think>"
    assert first_open(chat.vocabulary, prompt, chat.encode(thought + numbered(["Positive"] * 20))) is None


def test_a_list_in_the_prompt_does_not_hide_a_loop_of_prose(language):
    prompt, reply = language.encode("Rules:\n" + numbered(STORY.split())), language.encode(STORY * 4)
    assert first_open(language.vocabulary, prompt, reply) == first_open(language.vocabulary, [], reply) > 0


def test_strength_rises_until_the_reply_is_ended(language):
    verdict = replay(language.vocabulary, [], language.encode("It is what it is. " * 30))
    assert verdict.level.tolist() == sorted(verdict.level)
    assert verdict.level[-1] > 2
    assert verdict.ending[-1]


@pytest.mark.parametrize("relapses", [True, False])
def test_a_reply_that_goes_from_loop_to_loop_is_ended_on_a_new_sentence(base, relapses):
    kinds, stop = base.vocabulary.kinds, base.token(".")
    words = iter((kinds.word & kinds.spaced & ~kinds.code).nonzero()[2000::7, 0].tolist())
    reply = []
    for _ in range(6):
        new = [[*islice(words, 14), stop] for _ in range(24)]
        reply += chain(new[0] * 2, *new[:12], new[1] * relapses, *new[12:])
    verdict = replay(base.vocabulary, [], reply)
    assert 0 < verdict.level.max() < MAX_LEVEL
    assert verdict.ending.any() == relapses
    if relapses:
        end = verdict.ending.argmax()
        assert 1024 <= end - opening(verdict) < 1536
        assert reply[end] == stop
        assert not verdict.looping[end]


def test_closes_after_an_escape_and_reopens_sooner(language):
    loop, again = language.encode("It is what it is. " * 6), language.encode("So we wait here. " * 6)
    escape = language.encode(STORY + " ".join(STORY.split()[::-1]))[: MAX_HOLD + 8]
    level = replay(language.vocabulary, [], loop + escape + again).level
    after = level[len(loop) + len(escape) :]
    assert level[len(loop) - 1] > 0
    assert after[0] == 0
    assert after.nonzero()[0][0] < first_open(language.vocabulary, [], again)


@pytest.mark.parametrize("in_prompt", [True, False])
def test_the_answer_after_a_reasoning_block_starts_afresh(chat, in_prompt):
    start, end = chat.vocabulary.reasoning
    thought = chat.encode("Wait, check the sum. " * 120)
    prompt, reply = ([start], thought) if in_prompt else ([], [start, *thought])
    verdict = replay(chat.vocabulary, prompt, [*reply, end, *chat.encode(STORY)])
    assert verdict.reasoning[: len(reply)].all()
    assert verdict.ending[len(reply) - 1]
    assert not verdict.reasoning[len(reply) :].any()
    assert not verdict.level[len(reply) :].any()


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
