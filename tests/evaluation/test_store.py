import pytest

from duc_guard.errors import UserError
from duc_guard.evaluation.store import Store


def test_an_interrupted_run_resumes_with_what_is_missing(tmp_path):
    def interrupted(numbers):
        yield numbers[0], "kept"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Store(tmp_path).fetch("", [1, 2], str, interrupted)
    values = Store(tmp_path).fetch(
        "", [2, 1, 2], str, lambda numbers: [(each, len(numbers)) for each in numbers]
    )
    assert values == [1, "kept", 1]


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / "cache.sqlite").write_text("not a database, but long enough to be read as one" * 9)
    with pytest.raises(UserError, match=r"cache\.sqlite"):
        Store(tmp_path).fetch("", [1], str, list)
