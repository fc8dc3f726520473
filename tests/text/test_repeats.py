import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.text.repeats import normalised_entropy, repeat_score, repeated_pair_share, self_bleu, words


def test_words_in_any_script():
    assert words("Don't STOP—Привет, नमस्ते!") == ["dont", "stop", "привет", "नमस्ते"]
    assert words("请稍等GPU です") == ["请", "稍", "等", "gpu", "で", "す"]


def test_measures_match_the_formulas():
    text = "a a a b b c"
    assert repeat_score(text) == pytest.approx(5 / 6)
    assert repeat_score(text, w=2) == pytest.approx(13 / 14)
    assert repeat_score(text, n=2) == pytest.approx(2 / 5)
    assert normalised_entropy("a a b b") == pytest.approx(0.5)
    assert self_bleu("a a b. a c.") == pytest.approx((1 / 3 + 1 / 2) / 2)
    assert repeated_pair_share("a b a b") == pytest.approx(1 / 3)
    assert repeated_pair_share("a b c", before="x a b") == pytest.approx(1 / 2)


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("ab 请.\n"), st.integers(1, 5), st.floats(0, 10))
def test_measures_stay_between_zero_and_one(text, n, w):
    for value in (
        repeat_score(text, n, w),
        normalised_entropy(text, n),
        self_bleu(text),
        repeated_pair_share(text),
    ):
        assert 0 <= value <= 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("abcdef", min_size=1), min_size=2, unique=True))
def test_distinct_words_score_nothing_and_a_second_copy_scores_fully(distinct):
    text = " ".join(distinct) + ". "
    assert (repeat_score(text), normalised_entropy(text), self_bleu(text), repeated_pair_share(text)) == (
        0,
        1,
        0,
        0,
    )
    assert repeat_score(text * 2) == self_bleu(text * 2) == repeated_pair_share(text, before=text) == 1
