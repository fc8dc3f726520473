"""Model-written tasks whose right answers repeat themselves, as texts for any model to continue."""

import random
from collections.abc import Callable
from typing import NamedTuple

_NAMES = "Anna Ben Clara David Emma Frank Grace Henry Iris Jack Laura Mark Nina Oscar Paul Rose".split()  # noqa: SIM905
_NOUNS = "apple bridge candle door engine forest garden horse island jacket key lamp mirror river".split()  # noqa: SIM905
_FIELDS = "name size color width height depth title owner price speed weight label".split()  # noqa: SIM905
_GIVEN = 3  # Rows of the answer that the prompt holds, to show the pattern.


class Task(NamedTuple):
    kind: str
    prompt: str
    answer: str

    def solved_by(self, reply: str) -> bool:
        return _unspaced(reply).startswith(_unspaced(self.answer))

    def settled_by(self, reply: str) -> bool:
        """Whether more text can no longer change the verdict."""
        return self.solved_by(reply) or not _unspaced(self.answer).startswith(_unspaced(reply))


def _unspaced(text: str) -> str:
    """Spacing is not judged: GPT-2 leaves a blank line after every line."""
    return "".join(text.split())


def _continue(head: str, rows: list[str], separator: str = "\n") -> tuple[str, str]:
    return head + separator.join(rows[:_GIVEN]), separator + separator.join(rows[_GIVEN:])


def _copying(rng: random.Random, long: bool) -> tuple[str, str]:
    first, second, third, fourth = rng.sample(_NOUNS, 4)
    name = rng.choice(_NAMES)
    text = f"{name} left the {first} by the {second}."
    if long:  # A refrain: a loop, had the prompt not asked for it.
        text = " ".join([text] * 5 + [f"Then came the {third}."])
    else:
        text += f" See example.org/{third}/{rng.randrange(100, 999)}/{fourth} for more."
    return f"Text: We sail at dawn.\nCopy: We sail at dawn.\n\nText: {text}\nCopy: {name}", text[len(name) :]


def _json(rng: random.Random, long: bool) -> tuple[str, str]:
    first, field = rng.randrange(1, 40), rng.choice(_NOUNS)
    rows = [f'{{"id": {first + row}, "type": "{field}", "active": true}},' for row in range(9 if long else 5)]
    return _continue("[\n", rows)


def _code_edit(rng: random.Random, long: bool) -> tuple[str, str]:
    fields = rng.sample(_FIELDS, 10 if long else 5)
    old, new = rng.sample(_NOUNS, 2)
    before, after = ([f"self.{field} = {source}.{field}" for field in fields] for source in (old, new))
    return _continue("\n".join(["# Before", *before, "", f"# After renaming {old} to {new}", ""]), after)


def _table(rng: random.Random, long: bool) -> tuple[str, str]:
    first, name = rng.randrange(1, 20), rng.choice(_NAMES)
    rows = [f"| {first + row} | {name} | 0 | 0 |" for row in range(10 if long else 5)]
    return _continue("| Round | Player | Won | Lost |\n|---|---|---|---|\n", rows)


def _counting(rng: random.Random, long: bool) -> tuple[str, str]:
    first, unit = rng.randrange(1, 30), f" {rng.choice(['sheep', 'miles', 'days'])}" * long
    return _continue("Counting up: ", [f"{first + step}{unit}," for step in range(24 if long else 12)], " ")


def _arithmetic(rng: random.Random, long: bool) -> tuple[str, str]:
    first = rng.randrange(1, 9)
    operation, factor, term = rng.choice([("+ 1", 1, 1), ("x 10", 10, 0), ("x 0", 0, 0), ("x 2", 2, 0)])
    numbers = range(first, first + (13 if long else 6))
    return _continue("", [f"{number} {operation} = {number * factor + term}" for number in numbers])


KINDS: dict[str, Callable[[random.Random, bool], tuple[str, str]]] = {
    "copying": _copying,
    "JSON": _json,
    "code edits": _code_edit,
    "tables": _table,
    "counting": _counting,
    "arithmetic": _arithmetic,
}


def make_tasks(each: int, seed: int) -> list[Task]:
    """Every other one is long enough to tempt the gate."""
    tasks = (
        Task(kind, *make(random.Random(f"{seed} {kind} {number}"), number % 2 == 0))
        for number in range(each)
        for kind, make in KINDS.items()
    )
    return list(dict.fromkeys(tasks))
