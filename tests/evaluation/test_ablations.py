from duc_guard.evaluation.ablations import random_features
from duc_guard.guard.edit import Term
from duc_guard.guard.folder import Guard, load_guard
from duc_guard.guard.manifest import Mix
from tests.support.calibrations import calibrate


def test_as_many_random_features_are_trained_from_the_calibrations_own_stages(tiny, tmp_path, capsys):
    assert calibrate(tiny.folder, tmp_path, rounds=2) == 0
    made = load_guard(tmp_path / "guard")
    modes = made.manifest.modes | {"deactivate": Mix(features=1)}  # So short a calibration may leave it out.
    guard = Guard(made.manifest.model_copy(update={"modes": modes}), made.edits)
    capsys.readouterr()

    (edit,) = random_features(str(tiny.folder), guard, [], tmp_path / "cache", tmp_path / "out")

    rerun = [line for line in capsys.readouterr().err.splitlines() if line.endswith(" s")]
    assert [line.partition(":")[0] for line in rerun] == [
        "Fitting feature gains, round 2 of 2",
        "Firming up the feature edit, round 1 of 1",
    ]
    assert edit.decoder.shape == guard.edits[0].decoder.shape
    assert not edit.decoder.equal(guard.edits[0].decoder)
    assert edit.gains[Term.FEATURES].any()
