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
