import pytest
import torch

from duc_guard.guard.backstop import adjust_
from duc_guard.guard.controller import Controller
from duc_guard.guard.manifest import Mix

END = 0


def change(language, text, mix=Mix(backstop=1), end_token=END, logits=None):  # noqa: B008
    """What the backstop adds to the logits after `text`."""
    reply = language.encode(text)
    controller = Controller(language.vocabulary, slots=1)
    controller.admit(0, mix, [], reply[:-1], end_token)
    decision = controller.decide(torch.tensor([0]), torch.tensor([len(reply) - 1]), torch.tensor(reply[-1:]))
    logits = torch.zeros(1, language.vocabulary.blank) if logits is None else logits
    adjust_(logits, decision.adjustments)
    return logits[0]


LIST = "".join(f"{number}. Apple pie\n" for number in range(1, 8))


def test_a_shut_gate_changes_nothing(language):
    logits = torch.randn(1, language.vocabulary.blank)
    assert change(language, "1. Apple pie\n2. Apple pie\n3.", logits=logits.clone()).equal(logits[0])


@pytest.mark.parametrize(("mix", "scale"), [(Mix(backstop=0.5), 2), (Mix(features=1), 1)])
def test_the_backstop_cools_the_sampling(language, mix, scale):
    logits = torch.ones(1, language.vocabulary.blank)
    assert change(language, LIST + "8.", mix, logits=logits)[language.token(" pear")] == scale


def test_the_next_copy_loses_most_in_every_spelling(language):
    logits = change(language, LIST + "8.")
    apple, lower, pie, pear = (logits[language.token(word)] for word in (" Apple", " apple", " pie", " pear"))
    assert apple == lower < pie < pear == 0


def test_numbering_and_punctuation_are_spared(language):
    logits = change(language, LIST + "8")
    assert all(logits[language.token(text)] == 0 for text in (".", "\n", "1", "7"))


@pytest.mark.parametrize("row", ["| {} | Apple pie | Spain | 2015 |\n", '{}. **"Apple pie"** (2015).\n\n'])
def test_syntax_far_from_a_word_is_spared(language, row):
    rows = "".join(row.format(number) for number in range(100, 114))
    own = language.encode(row.format(114))
    letters = language.vocabulary.kinds.letter
    for place, token in enumerate(own):
        logits = change(language, rows + language.tokenizer.decode(own[:place]))
        assert logits.any()
        assert letters[token] or logits[token] == 0


@pytest.mark.parametrize("item", ["{}. Apple pie\\n", "Apple pie.\\n\\n", "{}th: Apple pie\n"])
def test_escapes_and_ordinals_are_spared_and_the_word_after_them_is_not(language, item):
    tokens = language.encode('"' + "".join(item.format(number) for number in range(4, 20)))
    for place in range(len(tokens) - 8, len(tokens)):
        text = language.tokenizer.decode(tokens[place]).strip()
        loss = change(language, language.tokenizer.decode(tokens[:place]))[tokens[place]]
        assert (loss < 0) == text.startswith(("App", "pie")), text


def test_escapes_that_are_the_loop_are_damped_but_never_broken(language):
    text, (first, *rest) = '{"note": "Leek' + "\\n" * 80, language.encode("x\\n")[1:]
    assert change(language, text)[first] < 0
    assert all(change(language, text + "\\")[token] == 0 for token in rest)


def test_punctuation_that_repeats_with_no_word_between_is_damped(chat):
    assert change(chat, LIST + "8. Apple" + " ?" * 9)[chat.token(" ?")] < 0


@pytest.mark.parametrize(
    ("record", "begun", "name"),
    [
        ('  {\n    "name": "Leek",\n    "origin": "South Wales"\n  },\n', '  {\n    "', "name"),
        ('{"Name": "Leek", "Origin": "South Wales"},\n', '{"Name": "Kale", "', "Origin"),
        ("{'home_town': 'South Wales'},\n", "{'", "home"),
        ("- name: Leek\n  origin: Wales\n", "-", " name"),
        ("<li>South Wales</li>\n", "<", "li"),
        ("<li>South Wales</li>\n", "<li>Kale</", "li"),
        ('<a href="Leek">South Wales</a>\n', "<a", " href"),
    ],
)
def test_records_keep_their_keys_and_tags_but_not_their_values(language, record, begun, name):
    logits = change(language, record * 12 + begun)
    assert logits[language.token(name)] == 0
    assert logits[language.token(" Wales")] < 0


def test_a_tag_that_is_one_token_with_its_bracket_is_kept(large):
    logits = change(large, "<li>South Wales</li>\n" * 12)
    assert logits[large.encode("<li>")[0]] == 0 > logits[large.token(" Wales")]


def test_a_loop_longer_than_the_window_keeps_its_keys(base):
    words = [
        text for token in range(1000, 2000) if (text := base.tokenizer.decode([token]).strip()).isalpha()
    ]
    logits = change(base, "".join(f'{{"name": "{word}"}},\n' for word in words[:60]) * 4 + '{"')
    assert logits.any()
    assert logits[base.token("name")] == 0


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("{" + '"name": "Leek", ' * 20 + '"', "name"),
        ('{"name": "Leek", "child": ' * 12 + '{"', "child"),
        ("<td></td>" * 150 + "<", "td"),
        ('{"width": 1},\n' * 20 + '{"', "width"),
        ("- Apple: a round fruit\n" * 8 + "-", " Apple"),
    ],
)
def test_names_that_are_the_loop_are_damped(language, text, name):
    assert change(language, text)[language.token(name)] < 0


def test_a_word_once_begun_is_finished(base):
    *begun, rest = base.encode(" Poseidon")
    assert begun
    text = "".join(f"{number}. Poseidon\n" for number in range(1, 10)) + "10." + base.tokenizer.decode(begun)
    logits = change(base, text)
    assert logits.any()
    assert logits[rest] == 0


def test_a_loop_without_words_is_damped_too(language):
    assert change(language, "{" + "\n\t" * 200).min() < -10


def test_a_loop_longer_than_the_window_is_damped(base):
    words = [token for token in range(1000, 4000) if base.tokenizer.decode([token])[1:].isalpha()]
    unit = [token for token in words if base.tokenizer.decode([token])[0] == " "][:600]
    logits = change(base, base.tokenizer.decode(unit * 3 + unit[:4]))
    assert logits[unit[4]] < -10


@pytest.mark.parametrize(
    ("mix", "end_token", "ends"),
    [(Mix(backstop=1), END, True), (Mix(backstop=1), None, False), (Mix(features=1), END, False)],
)
def test_a_lasting_loop_is_ended_only_by_the_backstop(language, mix, end_token, ends):
    assert (change(language, "It is what it is.\n" * 20, mix, end_token)[END] > 100) == ends


def test_a_reply_is_not_to_stop_on_a_copy_but_may_after_a_new_item(language):
    assert change(language, LIST + "8. Apple pie")[END] < 0
    assert change(language, "It is" + " blue" * 40 + '."\n')[END] < 0
    assert change(language, '{"it": "is' + " blue" * 80 + '"}')[END] == 0
    assert change(language, LIST + "8. Plum tart")[END] == 0


def test_a_grammars_ban_on_ending_stands(language):
    logits = torch.zeros(1, language.vocabulary.blank)
    logits[0, END] = -torch.inf
    assert change(language, "It is what it is.\n" * 20, logits=logits)[END] == -torch.inf


def test_reasoning_is_closed_rather_than_the_reply_ended(chat):
    assert change(chat, "<think>" + "It is what it is.\n" * 20).argmax() == chat.token("</think>")
