"""Texts that are loops, and texts whose repetition is wanted."""

import base64
import json
import random
import string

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


def ordinal(number):
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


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
    "emoji": "Great! " + "🚨" * 200,
    "engine fault": "!\u200b" * 300,
    "numbered item": numbered(["Pleased"] * 14),
    "bold numbered item": numbered(["Pleased"] * 14, "**{}.** {}\n"),
    "endless labels": numbered(["Pleased", "Glad"] * 125, "{}: {}\n"),
    "endless statuses": numbered(["closed"] * 200, "Port {}: {}\n"),
    "alphabet again": json.dumps([*string.ascii_lowercase] * 4),
    "one letter": numbered("B" * 20),
    "endless cells": "<tr>" + "<td></td>" * 200,
    "tool calls": '<tool_call>\n{"name": "search", "arguments": {"query": "rain"}}\n</tool_call>\n' * 5,
    "placeholders": " <gap>" * 30,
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
    "indented blank lines": '{"id": 7,' + ("\n" + " " * 40) * 200,
    "list in a string": '{"answer": "' + numbered(["Red onion"] * 24, "{}. {}\\n"),
    "paragraphs in a string": '{"answer": "' + numbered(["Red onion."] * 24, "{}) {}\\n\\n"),
    "numbered paragraphs": numbered(["Red onion"] * 14, "<p>{}. {}</p>\n"),
    "numbered titles": numbered(["Red onion"] * 14, "<h2>{}. {}</h2>\n"),
    "quoted list": numbered(["Red onion"] * 24, "> {}. {}\n"),
    "dot and bracket": numbered(["Red onion"] * 14, "{}.) {}\n"),
    "dot and dash": numbered(["Red onion"] * 14, "{}.- {}\n"),
    "ordinal counters": "".join(f"{ordinal(number)}: Red sweet onion\n" for number in range(18, 30)),
    "french steps": numbered(["Remuez la soupe."] * 10, "Étape {} : {}\n"),
    "long headings": numbered(["Walk to the old town"] * 8, "Itinerary {} - {}\n"),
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
    "verse sung three times": "For he's a jolly good fellow,\n" * 3 + "Which nobody can deny.",
    "drawing commands": "forward(100)\nright(90)\n" * 4,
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
    "deep indentation": "".join(f"{' ' * 40}{food.lower()}(\n{' ' * 44})\n" for food in FOODS),
    "banner": "# " + "🚨" * 48 + "\n",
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
    "ordinals": ", ".join(map(ordinal, range(200))) + "\n".join(map(ordinal, range(200, 400))),
    "days of a month": "".join(f"May {ordinal(day)}: No events planned\n" for day in range(1, 32)),
    "comparisons": numbered(["stop()"] * 30, "if x>{}.0: {}\n"),
    "statuses with a spaced colon": numbered(["closed"] * 40, "Port {} : {}\n"),
    "statuses in a string": '"' + numbered(["closed"] * 40, "Port {}: {}\\n"),
    "results in a string": '"' + "".join(f"The count is {number}.\\n" for number in range(60)),
    "answer key in a string": '"' + numbered(random.Random(1).choices("ABCD", k=50), "{}. {}\\n"),
    "parity in tags": numbered(["odd", "even"] * 30, "<li>{}: {}</li>\n"),
    "zero matrix": json.dumps([[0] * 10] * 10),
    "bit table": "\n".join(" ".join(f"{number:07b}") for number in range(128)),
}
