import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.errors import UserError
from duc_guard.guard.manifest import MODES, Mix
from duc_guard.guard.options import Choice, OptionError, Policy, own_options
from duc_guard.serving.settings import Settings
from tests.support.guards import MIXES

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text()
    | st.sampled_from(MODES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
NAMES = st.sampled_from(["duc_guard", "duc_strength", "DUC_GUARD", "duc_\ud800"]) | st.text().map(
    "duc_{}".format
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.dictionaries(NAMES | st.text(), VALUES, max_size=3))
def test_any_options_give_a_bounded_mix_or_a_short_printable_refusal(arguments):
    try:
        choice = Policy(MIXES).choose(own_options(arguments))
    except OptionError as error:
        assert str(error).isascii() and str(error).isprintable() and len(str(error)) < 500
    else:
        mix = choice.mix(MIXES) or Mix()
        assert choice.mode in MODES
        assert all(math.isfinite(amount) and 0 <= amount <= 4 for amount in (*mix.terms, mix.backstop))


def test_other_plugins_options_are_not_ours():
    assert own_options({"session_id": "a", "duct": 1, 3: 4, "Duc-Guard": "on"}) == {"Duc-Guard": "on"}


def test_strength_scales_and_zero_leaves_alone():
    assert Choice("on", 2).mix(MIXES) == Mix(features=2, steering=2, backstop=2)
    assert Choice("on", 0).mix(MIXES) is None


def test_induce_needs_its_own_flag(tiny):
    manifest = tiny.guarded.guard.manifest
    with pytest.raises(OptionError, match="--allow-induce"):
        Settings.read(allowed_modes="on,induce").policy(manifest).choose({"duc_guard": "induce"})
    assert Settings.read(allow_induce=True).policy(manifest).choose({"duc_guard": "induce"}).mode == "induce"


def test_the_default_mode_must_be_in_the_guard():
    with pytest.raises(UserError, match="cannot be steer"):
        Policy({"on": Mix(backstop=1)}, default_mode="steer")


@pytest.mark.parametrize("allowed", ["", "On, steer"])
def test_settings_survive_the_environment(monkeypatch, allowed):
    given = Settings.read(
        guard="a b", default_mode="OFF", allowed_modes=allowed, holdout="0.25", loop_log="x"
    )
    for name, value in given.environment().items():
        monkeypatch.setenv(name, value)
    assert Settings.read() == given
    assert Settings.read(holdout=0).holdout == 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"holdout": "10%"}, r"--holdout \(DUC_GUARD_HOLDOUT\)"),
        ({"holdout": "1.5"}, "less than or equal to 1"),
        ({"max_strength": "nan"}, "--max-strength"),
        ({"allowed_modes": "on,of"}, "--allowed-modes"),
        ({"default_mode": "induce"}, "needs --allow-induce"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(UserError, match=message):
        Settings.read(**values)
