import random

import pytest

from duc_guard.errors import UserError
from duc_guard.evaluation.papers.metrics import auc, study_metrics
from duc_guard.evaluation.papers.threshold import read_labelled, study_threshold
from duc_guard.text.patterns import paragraph_repetition, token_repetition
from tests.support.tiny import WORDS, make_tokenizer


def test_patterns():
    assert "".join(token_repetition("abcdefghij", 3, 2, 8)) == "abcdeded"
    assert paragraph_repetition("a b").splitlines() == ["a b"] * 5


def test_auc_counts_ties_as_halves():
    assert auc([1, 2], [0, 1]) == 0.875


def test_metrics_move_the_right_way_and_looping_sources_are_left_out():
    rng = random.Random(0)
    texts = [" " + " ".join(rng.choices(WORDS, k=180)) for _ in range(3)]
    study = study_metrics([*texts, "apple barn " * 90, "too short"], make_tokenizer())
    rate, entropy = study["metrics"]["3-gram rate"], study["metrics"]["3-gram entropy"]
    assert study["sources"] == 3
    assert rate["curves"]["2"] == sorted(rate["curves"]["2"], reverse=True)
    assert rate["paragraph_gap"] > 0.95 and entropy["token_gap"] > 0.3 and entropy["token_auc"] == 1
    assert study["metrics"][study["chosen"]]["token_auc"] == 1
    with pytest.raises(UserError, match="--corpus"):
        study_metrics(texts[:1], make_tokenizer())


def test_the_best_threshold_parts_the_labels(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes(b'\xef\xbb\xbfText;Label\r\n"a a a\r\nb b";Yes\r\n\r\na a b c d;NO\r\na b;no\r\n')
    labelled = read_labelled(path)
    assert [label for _, label in labelled] == [True, False, False]
    assert study_threshold(labelled)["best"] == 0.45
    assert study_threshold(labelled[1:]) is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,yes\nb,\nc,no", "line 3: a record needs both"),
        ("a,yes\nb,maybe", "line 3: a label is yes or no"),
        ("a,yes\nb,yes", "texts labelled no"),
    ],
)
def test_bad_labels(tmp_path, rows, message):
    (tmp_path / "labels.csv").write_text(f"text,label\n{rows}\n")
    with pytest.raises(UserError, match=message):
        read_labelled(tmp_path / "labels.csv")
