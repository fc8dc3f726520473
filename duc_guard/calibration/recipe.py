"""A calibration's settings: a preset, overridden by a TOML recipe, overridden by the command line."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from duc_guard.errors import UserError

SHIPPED = Path(__file__).parents[1] / "recipes"
Preset = Literal["quick", "full", "paper"]


class Recipe(BaseModel):
    """The defaults are the quick preset."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: Preset = "quick"
    model: str | None = None  # The model that the recipe is meant for.
    seed: int = Field(default=0, ge=0)

    prompts: int = Field(default=160, ge=8)
    reply_tokens: int = Field(default=160, ge=64)
    held_out_prompts: int = Field(default=32, ge=2)

    layer_count: PositiveInt = 3
    layers: list[PositiveInt] | None = Field(default=None, min_length=1)

    sae: str | None = None  # A sae_lens release or a folder; otherwise SAEs are trained.
    sae_ids: dict[PositiveInt, str] = {}  # Which of its SAEs to use at a layer, where it has several.
    min_explained_variance: float = Field(default=0.4, le=1)  # A pretrained SAE that fits worse is refused.
    sae_width: int = Field(default=2048, ge=64)
    sae_active: PositiveInt = 32
    sae_samples: int = Field(default=80_000, ge=1024)

    features: dict[PositiveInt, list[int]] | None = None  # Repetition features by layer, instead of a search.
    screened_features: PositiveInt | None = 32  # Per layer. None steers every feature.
    steering_trials: PositiveInt = 2
    steering_coefficient: PositiveFloat = 2.0  # The paper's λ.
    repeat_threshold: float = Field(default=0.4, gt=0, lt=1)  # The paper's ρ.

    kept_features: PositiveInt = 128
    rounds: PositiveInt = 3
    deciding_rounds: PositiveInt = 1
    round_replies: int = Field(default=48, ge=4)
    rollout_tokens: int = Field(default=48, ge=8, le=128)
    epochs: PositiveInt = 2
    side_rounds: PositiveInt = 1  # For each of the `steer` and `probe` modes.

    probe_examples: int = Field(default=24, ge=2)  # Per cell of the copying map.
    tuning_replies: int = Field(default=16, ge=2)
    tuning_tokens: int = Field(default=96, ge=8)


PRESETS: dict[Preset, dict[str, Any]] = {
    "quick": {},
    "full": {
        "prompts": 448,
        "layer_count": 4,
        "reply_tokens": 192,
        "held_out_prompts": 40,
        "sae_samples": 200_000,
        "screened_features": 48,
        "kept_features": 96,
        "rounds": 8,
        "deciding_rounds": 4,
        "round_replies": 96,
        "side_rounds": 2,
        "probe_examples": 32,
        "tuning_replies": 40,
        "tuning_tokens": 112,
    },
    "paper": {"layer_count": 2, "screened_features": None, "steering_trials": 3},
}


def load_recipe(path: Path | None, **overrides: Any) -> Recipe:
    """`path` may also be the name of a shipped recipe. Overrides that are None are left out."""
    if path and not path.exists():
        shipped = {recipe.stem: recipe for recipe in sorted(SHIPPED.glob("*.toml"))}
        if str(path) not in shipped:
            raise UserError(f"the recipe {path} is neither a file nor one of {', '.join(shipped)}")
        path = shipped[str(path)]
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not a UTF-8 TOML recipe: {error}") from None
    settings = written | {name: value for name, value in overrides.items() if value is not None}
    try:
        preset = Recipe(preset=settings.get("preset", "quick")).preset
        return Recipe(**(PRESETS[preset] | settings))
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"{path or 'recipe'}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        ) from None
