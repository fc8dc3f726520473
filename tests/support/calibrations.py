"""Calibrations small enough for tiny models, and SAEs to give them."""

import sae_lens
import torch
from sae_lens.saes.sae import SAEMetadata

from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import load_recipe
from duc_guard.cli.main import main

SMALL = {
    "prompts": 16,
    "reply_tokens": 64,
    "held_out_prompts": 4,
    "layer_count": 1,
    "sae_width": 64,
    "sae_active": 8,
    "sae_samples": 8192,
    "screened_features": 4,
    "steering_trials": 1,
    "kept_features": 16,
    "rounds": 1,
    "round_replies": 4,
    "rollout_tokens": 8,
    "epochs": 1,
    "probe_examples": 2,
    "tuning_replies": 2,
    "tuning_tokens": 8,
}


def calibrate(model_folder, folder, *flags, **settings):
    """Run the command, with its guard in `folder / "guard"`, and give its exit status."""
    recipe = folder / "recipe.toml"
    recipe.write_text("".join(f"{name} = {value}\n" for name, value in (SMALL | settings).items()))
    places = ["--out", folder / "guard", "--recipe", recipe, "--cache", folder / "cache"]
    return main(["calibrate", *map(str, [model_folder, *places, *flags])])


def groundwork(model_folder, cache, dtype=torch.float32, **settings):
    model = LanguageModel.load(str(model_folder), dtype)
    recipe = load_recipe(None, **SMALL | settings)
    return Groundwork(model, recipe, PromptSets.choose(model, recipe), cache)


def perfect_sae(width, hook, **metadata):
    """Two features for each dimension, one for either sign."""
    config = sae_lens.StandardSAEConfig(width, 2 * width, metadata=SAEMetadata(hook_name=hook, **metadata))
    sae = sae_lens.StandardSAE(config).requires_grad_(False)
    sae.W_dec.copy_(torch.cat([torch.eye(width), -torch.eye(width)]))
    sae.W_enc.copy_(sae.W_dec.T)
    return sae
