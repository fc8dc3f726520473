import pytest

from duc_guard.calibration.tuning import NOISE, all_mixes, choose
from duc_guard.guard.manifest import Mix


def chosen(cost, loss=lambda mix: 1.5):
    return choose(
        [
            {"mix": mix.model_dump(exclude_defaults=True), "cost": cost(mix), "loss": loss(mix)}
            for mix in all_mixes()
        ]
    )


def test_an_edit_that_does_harm_is_not_exported():
    modes = chosen(lambda mix: 1 - 0.5 * mix.backstop + 0.2 * mix.features + 0.1 * (mix.probe - mix.steering))
    assert modes.keys() == {"on", "backstop", "steer"}
    assert modes["on"] == Mix(backstop=1)


def test_junk_is_no_rescue():
    def cost(mix):
        return 1 - 0.3 * (mix.probe + mix.steering)

    modes = chosen(cost, loss=lambda mix: 1 + mix.probe**2 + 3 * mix.steering)
    assert modes["probe"] == Mix(probe=1)
    assert "steer" not in modes


def test_on_drops_the_edit_only_where_it_costs_more_than_noise():
    assert chosen(lambda mix: 1 + 0.5 * NOISE * mix.edits_stream)["on"].features
    assert not chosen(lambda mix: 1 + 2 * NOISE * mix.edits_stream)["on"].features


@pytest.mark.parametrize(("lead", "features"), [(0.03, 0.25), (0.1, 0.5)])
def test_coarser_text_needs_a_clear_lead(lead, features):
    modes = chosen(lambda mix: 1 - lead * (mix.features > 0.25), loss=lambda mix: 1 + 0.3 * mix.features)
    assert modes["on"].features == features
