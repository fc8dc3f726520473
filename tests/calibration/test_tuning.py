from duc_guard.calibration.tuning import all_mixes, choose
from duc_guard.guard.manifest import Mix


def test_an_edit_that_does_harm_is_not_exported():
    def cost(mix):
        return 1 - 0.5 * mix.backstop + 0.2 * mix.features + 0.1 * mix.probe - 0.1 * mix.steering

    modes = choose(
        [
            {
                "mix": mix.model_dump(exclude_defaults=True),
                "cost": cost(mix),
                "repeated_pairs": 1 - mix.features,
            }
            for mix in all_mixes()
        ]
    )
    assert modes.keys() == {"on", "backstop", "steer"}
    assert modes["on"] == Mix(backstop=1)


def test_one_looping_reply_does_not_decide_the_strength_of_the_edit_alone():
    def chosen(extra_loops):
        weak, strong = Mix(features=1.3), Mix(features=1.7)
        costs = {weak: 0.5, strong: 0.5 + extra_loops / 28}
        trials = [
            {"mix": mix.model_dump(), "cost": costs.get(mix, 1), "repeated_pairs": 1 / (1 + mix.features)}
            for mix in all_mixes()
        ]
        return choose(trials)["deactivate"].features

    assert (chosen(1), chosen(2)) == (1.7, 1.3)
