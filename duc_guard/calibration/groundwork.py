"""The stages that a guard shares with the Repeat Curse paper: text, layers, SAEs and repetition features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from duc_guard.calibration import attribution
from duc_guard.calibration.activations import Activations
from duc_guard.calibration.corpus import Sample, loop_starts, write_corpus
from duc_guard.calibration.feature_search import Search, search
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.pretrained import Pretrained, expects_centring
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.sae_training import train_sae
from duc_guard.calibration.saes import Dictionary, survey
from duc_guard.calibration.stages import Advance, Stages
from duc_guard.errors import UserError


@dataclass
class Groundwork:
    """Each method is a stage, or a few; `measurements` collects what they find."""

    model: LanguageModel
    recipe: Recipe
    prompts: PromptSets
    cache: Path

    def __post_init__(self) -> None:
        model = self.model
        self.stages = Stages(
            self.cache, model.identity.model_dump(), str(model.network.dtype), self.recipe.seed
        )
        self.measurements: dict[str, Any] = {}
        sae = self.recipe.sae
        self.pretrained = Pretrained.find(sae, self.recipe.sae_ids) if sae else None
        self._check_layers()

    def _check_layers(self) -> None:
        """Before any slow stage."""
        recipe, depth = self.recipe, len(self.model.blocks)
        for layer in self._named_layers:
            if layer > depth:
                raise UserError(f"{self.model.name} has layers 1 to {depth}, not {layer}")
            if self.pretrained and layer not in self.pretrained.ids:
                raise UserError(f"{recipe.sae} has SAEs for layers {list(self.pretrained.ids)}, not {layer}")
        if self.pretrained and min(self.pretrained.ids) > depth and not self._named_layers:
            raise UserError(f"{recipe.sae} has no SAE within the {depth} blocks of {self.model.name}")
        if recipe.features and not all(recipe.features.values()):
            raise UserError("`features` has a layer with no feature")

    @property
    def _named_layers(self) -> list[int]:
        recipe = self.recipe
        return sorted(set(recipe.features or recipe.layers or recipe.sae_ids))

    def _settings(self, *names: str) -> dict[str, Any]:
        return self.recipe.model_dump(mode="json", include=set(names))

    def write_text(self) -> list[Sample]:
        recipe, prompts = self.recipe, self.prompts.training
        work = partial(write_corpus, self.model, prompts, recipe.reply_tokens, recipe.seed)
        samples = self.stages.run("Writing text", [prompts, recipe.reply_tokens], work, len(prompts))
        provoked = sum(sample["provoked"] for sample in samples)
        looped = len(loop_starts(samples)) - provoked
        self.stages.say(
            f"{looped} of {len(prompts)} replies looped" + f"; {provoked} more were provoked" * (provoked > 0)
        )
        tokens = sum(len(sample["reply"]) for sample in samples)
        self.measurements["corpus"] = {
            "replies": len(prompts),
            "looped": looped,
            "provoked": provoked,
            "tokens": tokens,
        }
        return samples

    def find_layers(self) -> list[int]:
        recipe = self.recipe
        contributions = self.stages.run("Attributing layers", [], lambda _: attribution.attribute(self.model))
        self.measurements["attribution"] = [round(value, 3) for value in contributions]
        layers = self._named_layers or attribution.top_layers(
            contributions,
            recipe.layer_count,
            spread=recipe.preset != "paper",
            among=self.pretrained.ids if self.pretrained else None,
        )
        if not layers:
            raise UserError(f"{self.model.name} has no layer that attribution can choose; set `layers`")
        self.stages.say(f"layers {', '.join(map(str, layers))}")
        return layers

    def activations(self, samples: Sequence[Sample], layers: Sequence[int]) -> Activations:
        return Activations(
            self.model, samples, layers, self.stages.scratch(f"{'-'.join(map(str, layers))}.bin")
        )

    def dictionary(self, activations: Activations, layer: int) -> Dictionary:
        model, recipe, pretrained = self.model, self.recipe, self.pretrained

        def work(advance: Advance) -> Dictionary:
            if not pretrained:
                sae = train_sae(model, activations, layer, recipe, advance)
                return survey(sae, layer, "trained", activations)
            sae = pretrained.load(layer, model)
            return survey(sae, layer, pretrained.source(layer), activations, expects_centring(sae, model))

        settings = self._settings("sae", "sae_width", "sae_active", "sae_samples")
        if pretrained:
            settings["version"] = pretrained.version(layer)
        total = None if pretrained else recipe.sae_samples
        dictionary = self.stages.run(f"SAE for layer {layer}", settings, work, total)
        explained = dictionary["explained_variance"]
        if pretrained and not explained >= recipe.min_explained_variance:
            raise UserError(
                f"the SAE {dictionary['source']} explains {explained:.0%} of the variance of {model.name} at "
                f"layer {layer}, under the {recipe.min_explained_variance:.0%} that `min_explained_variance` "
                "asks for; is it for another model?"
            )
        self.measurements.setdefault("saes", {})[layer] = {
            "explained_variance": round(explained, 3),
            "active_features": round(dictionary["active_features"], 3),
            "width": len(dictionary["maximum"]),
        }
        self.stages.say(f"{explained:.0%} of variance explained")
        return dictionary

    def find_features(self, dictionary: Dictionary) -> Search:
        recipe, layer = self.recipe, dictionary["edit"].layer
        settings = self._settings(
            "features", "screened_features", "steering_trials", "steering_coefficient", "repeat_threshold"
        )
        work = partial(search, self.model, dictionary, self.prompts.short, recipe)
        found = self.stages.run(f"Steering features of layer {layer}", settings, work, recipe.steering_trials)
        controls = found["random_direction_scores"]
        self.measurements.setdefault("search", {})[layer] = {
            "tested": len(found["tested"]),
            "found": len(found["repetition_features"]),
            "random_directions": len(controls),
            "random_directions_found": sum(score >= recipe.repeat_threshold for score in controls),
            "unsteered_score": round(found["unsteered_score"], 3),
        }
        passed = sum(score >= recipe.repeat_threshold for score in found["scores"])
        self.stages.say(f"{passed} of {len(found['tested'])} cause repetition")
        return found
