import pytest

from duc_guard.text.loops import find_loops
from duc_guard.text.scoring import MAX_LOOPS_LISTED, score_pieces

COUNTING = " ".join(map(str, range(30_000))) + "\n"


def in_pieces(text, size):
    return (text[at : at + size] for at in range(0, len(text), size))


@pytest.mark.parametrize("size", [30_011, len(COUNTING) + 50])
def test_pieces_give_the_loops_of_the_whole_text(size):
    text = COUNTING + "Round and round we go. " * 5 + COUNTING + "Wait, check x. So x=3. " * 8000 + "Wait, ch"
    score = score_pieces(in_pieces(text, size))
    assert score.loops == find_loops(text)
    assert (score.loop_count, score.ends_in_loop, score.characters) == (2, True, len(text))


def test_every_loop_is_counted_though_not_listed():
    text = "".join(f"{'blue ' * 8}and then {n} " for n in range(1500))
    score = score_pieces(in_pieces(text, 20_000))
    assert (score.loop_count, len(score.loops), score.ends_in_loop) == (1500, MAX_LOOPS_LISTED, False)
