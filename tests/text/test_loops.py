import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.text.loops import Loop, ends_in_loop, find_loops

INTRO = "Here is what was asked for:\n"
OUTRO = "\nThat covers the subject, and questions are welcome."
VEGETABLES = ["Carrot", "Potato", "Spinach", "Leek", "Broccoli"]


def numbered(items, separator="\n"):
    return separator.join(f"{number}. {item}" for number, item in enumerate(items, 1))


def prose(length, seed=0):
    rng = random.Random(seed)
    words = ("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(length))
    return " ".join(words)[: length - 2] + ". "


def shuffled(items, rounds):
    rng = random.Random(0)
    return [item for _ in range(rounds) for item in rng.sample(items, len(items))]


LOOPS = {
    "questions": ("".join(f"Q{number}. What is it called?\n" for number in range(1, 9)), "numbered"),
    "one word": ("a calm" + " blue" * 8, "exact"),
    "under a grammar": ('{"note": "' + "see above: " * 5, "exact"),
    "newlines": ('{"id": 7,' + "\n" * 40, "whitespace"),
    "spaces": ('{"id": 7,' + " " * 300, "whitespace"),
    "mixed whitespace": ('{"id": 7,' + "".join(random.Random(0).choices(" \n\t", k=120)), "whitespace"),
    "reasoning": ("Wait, check x. So x=3. " * 3, "exact"),
    "long block": (prose(10_000) * 3, "exact"),
    "chinese": ("请稍等。" * 9, "exact"),
    "thai": ("กรุณารอสักครู่" * 4, "exact"),
    "russian": ("Я не знаю, что сказать. " * 3, "exact"),
    "ocr": ("Lot 4, sold. " * 4, "exact"),
    "engine fault": ("!" * 60, "exact"),
    "emoji": ("❤️" * 40, "exact"),
    "endless digits": ("0." + "3" * 250, "exact"),
    "endless rule": ("-" * 500, "exact"),
    "endless base64": ("UklG" + "A" * 600, "exact"),
    "empty items": ("".join(f"{n}.\n" for n in range(11, 22)), "empty-items"),
    "one item": (numbered(["Carrot"] * 12), "numbered"),
    "csv": ("".join(f"{n},Red onion,A sweet bulb\n" for n in range(1, 9)), "numbered"),
    "one item, one line": (numbered(["Carrot"] * 12, " "), "numbered"),
    "one item, on the last line": (
        numbered(VEGETABLES) + "".join(f" {n}. Red onion" for n in range(6, 14)),
        "numbered",
    ),
    "one item, bold": ("".join(f"**{n}.** Carrot\n" for n in range(1, 9)), "numbered"),
    "one item, chinese": ("".join(f"{n}、胡萝卜\n" for n in range(1, 12)), "numbered"),
    "circled numbers": ("".join(f"{n} Night sky\n" for n in "①②③④⑤⑥"), "near-copy"),
    "identifier": ("totalPrice" + "PerItem" * 9, "exact"),
    "steps in a line": ("".join(f"Step {n}: Stir the pot well. " for n in range(1, 9)), "numbered"),
    "steps after a sentence": (
        "Go. " + "".join(f"Step {n}: Stir the pot well. " for n in range(4, 9)),
        "numbered",
    ),
    "roman counters": ("".join(f"XXX{n}. Stir the pot.\n" for n in ("VI", "VII", "VIII", "IX")), "numbered"),
    "bold counters": ("".join(f"**{n}**. Carrot\n" for n in range(1, 9)), "numbered"),
    "days": ("".join(f"Day {n} - Walk to the old town\n" for n in range(1, 9)), "numbered"),
    "chinese numerals": ("".join(f"（{n}）请稍等片刻\n" for n in "一二三四五六七八九十"), "numbered"),
    "one step": ("".join(f"Step {n}: Stir the pot.\n" for n in range(1, 6)), "numbered"),
    "ordered cycle": (numbered(VEGETABLES * 3), "numbered"),
    "shuffled cycle": (numbered(shuffled(VEGETABLES, 4)), "cycle"),
    "shuffled commas": (", ".join(shuffled(VEGETABLES, 4)), "cycle"),
    "mutating": ("rows rows row rowsA rows rowz rows Rows rowss row rows", "near-copy"),
    "mutating at random": (
        " ".join(random.Random(0).choices(["rowsA", "row", "rows", "rowz"], k=99)),
        "near-copy",
    ),
    "spaces and tabs": ("x" + "".join(random.Random(0).choices(" \t", k=300)), "whitespace"),
    "respelt": (
        numbered(["Carrot", "Carrot", "Carrots", "Carot", "Karrot", "Carrott", "Carrpt"]),
        "near-copy",
    ),
    "respelt cycle": (
        numbered([*shuffled(VEGETABLES, 2), "Carrots", "Leeks", "Brocoli", "Spinnach", "Potatoes", "Carot"]),
        "cycle",
    ),
    "respelt sentence": (
        "".join(
            f"We walked to the {w} and waited there. " for w in ["harbour", "harbor", "harbours", "harbur"]
        ),
        "near-copy",
    ),
    "recased": ("Carrot, CARROT; carrot - Car rot / carrot\nCarrot", "near-copy"),
}

WANTED = {
    "numbered fields": "class Row:\n" + "".join(f"    Field{number}: float\n" for number in range(30)),
    "two copies": prose(300) * 2,
    "a block copied once": "a = 1\nflush()\nb = 2\nflush()\nc = 3\nflush()\nd = 4\nflush()\nreport(total)\n"
    * 2,
    "one name thrice": "clip_start_seconds = clip_start_seconds[clip_start_seconds > 0]",
    "dotted names": "".join(f"shop.orders.models.{name}.objects.all.count()\n" for name in VEGETABLES),
    "emphasis": "No, no, no! It was very, very, very good.",
    "code edit": '{"old": "n = n + 1", "new": "n = n + 2"}',
    "json keys": json.dumps([{"sku": n} for n in range(200)]),
    "json records": json.dumps(
        [{"sku": n, **dict.fromkeys("abcdefghij", "tin")} for n in range(30)], indent=2
    ),
    "times table": "\n".join(f"7 x {n} = {7 * n}" for n in range(1, 60)),
    "numbered sums": numbered(f"{a} + {b} = {a + b}" for a in range(6) for b in range(6)),
    "counting": ", ".join(map(str, range(500))),
    "counting lines": "\n".join(map(str, range(500))),
    "counting sentences": " ".join(f"The count is {n}." for n in range(1, 50)),
    "bottles": "".join(
        f"{n} bottles on the wall.\nTake one down.\nPass it round.\n" for n in range(40, 0, -1)
    ),
    "doubling": "谢谢，我们慢慢看看",
    "base64": base64.b64encode(b"RIFF" + bytes(300) + b"data").decode(),
    "wrapped base64": base64.encodebytes(b"RIFF" + bytes(300) + b"data").decode(),
    "dot leaders": "".join(f"{name} {'. ' * 60}{n}\n" for n, name in enumerate(VEGETABLES)),
    "csv labels": "".join(f"{n},{'odd' if n % 2 else 'even'}\n" for n in range(60)),
    "table rule": "|" + "---|" * 30,
    "heading rule": "Title\n" + "=" * 120,
    "identity matrix": "\n".join(str([int(a == b) for a in range(12)]) for b in range(12)),
    "truth table": "\n".join(f"| {a} | {b} | {a and b} |" for a in (True, False) for b in (True, False)),
    "rhymes": "batter, matter, latter, fatter, hatter, patter, natter, tatter, ratter",
    "one prefix": "carbon, carpet, cargo, career, carry, carton, carve, caramel, carrot, cardigan",
    "combinations": "\n".join(
        f"{a},{b},{c}" for a in VEGETABLES for b in ("raw", "boiled") for c in ("hot", "cold")
    ),
    "dates": "".join(f"May {n}th: No events are planned\n" for n in range(4, 20)),
    "results in a string": "".join(f"The count is {n}.\\n" for n in range(50)),
    "switch": "".join(f"case {n}:\n" for n in range(30)),
}


@pytest.mark.parametrize("name", LOOPS)
def test_finds_loop(name):
    text, kind = LOOPS[name]
    assert [loop.kind for loop in find_loops(INTRO + text)] == [kind]
    assert ends_in_loop(text)
    assert find_loops(text + OUTRO)
    assert not ends_in_loop(text + OUTRO)


@pytest.mark.parametrize(
    "style",
    [
        "{}.) ",
        "{}.- ",
        "{}th: ",
        "\\n{}. ",
        "\\nStep {}: ",
        "<p>{}. ",
        "<br>{}) ",
        "// {}. ",
        '  "{}. ',
        "Tip #{}: ",
        "Test case {}: ",
        "Étape {} : ",
        "Шаг {}: ",
        "第{}步：",
        "步骤{}：",
    ],
)
def test_finds_one_item_under_any_counter(style):
    end = "" if style.startswith(("\\", "<")) else "\n"
    text = "".join(style.format(number) + "Stir the pot well" + end for number in range(4, 12))
    assert [loop.kind for loop in find_loops(text)] == ["numbered"]
    assert ends_in_loop(text)


@pytest.mark.parametrize("name", WANTED)
def test_leaves_wanted_repetition(name):
    assert find_loops(WANTED[name]) == []


def test_span_starts_at_the_first_copy():
    assert find_loops("Taproot, " + "Carrot, " * 6) == [Loop(9, 57, 8, 6, "exact")]


@pytest.mark.parametrize(
    "text",
    [
        numbered(["Sweet potato"] * 14),
        numbered(["Sweet potato"] * 14, " "),
        numbered(shuffled(VEGETABLES, 8)),
        numbered([""] * 30),
        LOOPS["csv"][0],
        "rows rows row rowsA " * 3 + "rowz rows rowss row rows rowsB rows rows row rows",
    ],
)
def test_a_cut_off_copy_still_ends_in_a_loop(text):
    assert [cut for cut in range(1, 25) if not ends_in_loop(text[:-cut])] == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(25, 3000), st.integers(3, 6), st.integers(5, 200), st.integers(0, 99))
def test_any_period_is_found_wherever_it_starts(period, copies, lead, seed):
    unit = "Q" + prose(period - 1, seed)
    before = prose(lead, seed + 100) + "7 "
    (loop,) = find_loops(before + unit * copies)
    assert loop == Loop(len(before), len(before) + period * copies, period, copies, "exact")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.text("ab 1.,\n-é请\ud800İ", max_size=8), st.integers(1, 40)), max_size=6))
def test_spans_are_ordered_and_inside_the_text(parts):
    text = "".join(unit * copies for unit, copies in parts)
    end = 0
    for loop in find_loops(text):
        assert end <= loop.start < loop.end <= len(text)
        assert loop.copies >= 3 and loop.period >= 1
        end = loop.end
