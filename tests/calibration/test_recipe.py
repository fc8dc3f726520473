from pathlib import Path

import pytest

from duc_guard.calibration.recipe import load_recipe
from duc_guard.errors import UserError

RECIPES = sorted((Path(__file__).parents[2] / "calibration").glob("*.toml"))


def test_the_command_line_beats_the_file_which_beats_the_preset(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_bytes(b'\xef\xbb\xbfpreset = "full"\r\n\r\nrounds = 2\r\nsae = "a"\r\n')
    recipe = load_recipe(path, sae="b", preset=None)
    assert (recipe.rounds, recipe.sae) == (2, "b")
    assert recipe.prompts == load_recipe(None, preset="full").prompts > load_recipe(None).prompts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round = 2", "round"),
        ("rounds = 0", "rounds"),
        ('preset = "slow"', "preset"),
        ("\nrounds =", "line 2"),
    ],
)
def test_a_bad_recipe_names_the_setting_or_line(tmp_path, text, message):
    path = tmp_path / "recipe.toml"
    path.write_text(text + "\n")
    with pytest.raises(UserError, match=message):
        load_recipe(path)


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_the_shipped_recipes_load_and_name_their_model(path):
    assert load_recipe(path).model
    assert load_recipe(Path(path.stem)) == load_recipe(path)
