"""The stages of calibration, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from duc_guard.calibration import attribution, holdout, probes, tuning
from duc_guard.calibration.activations import Activations
from duc_guard.calibration.corpus import Sample, loop_starts, write_corpus
from duc_guard.calibration.feature_search import Search, search
from duc_guard.calibration.fitting import fit_round
from duc_guard.calibration.induction import choose_induction
from duc_guard.calibration.learners import FeatureLearner, ProbeLearner, most_useful, with_term
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.sae_training import train_sae
from duc_guard.calibration.saes import Dictionary, survey
from duc_guard.calibration.stages import Advance, Stages
from duc_guard.errors import UserError
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.folder import Guard
from duc_guard.guard.manifest import EditEntry, Manifest, Mix, Mode

PROBE_RANKS = (64, 128)
PROBE_CANDIDATES = 4


@dataclass
class Calibration:
    """One run. Each method is a stage, or a few; `measurements` collects what they find."""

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
        self.held_out_replies: dict[Mode, list[Tokens]] = {}

    def run(self) -> Guard:
        recipe = self.recipe
        samples = self.write_text()
        layers = self.find_layers()
        probe_layers = self.probe_candidates()
        activations = self.activations(samples, sorted({*layers, *probe_layers}))
        dictionaries = [self.dictionary(activations, layer) for layer in layers]
        searches = [self.find_features(dictionary) for dictionary in dictionaries]

        modes: dict[Mode, Mix] = {"on": Mix(backstop=1), "backstop": Mix(backstop=1)}
        if recipe.preset == "paper":
            kept = [torch.tensor(found["repetition_features"], dtype=torch.long) for found in searches]
            edits = [
                self.as_published(each).keep(units) for each, units in zip(dictionaries, kept, strict=True)
            ]
            if any(map(len, kept)):
                modes |= {"deactivate": Mix(features=1, gated=False), "steer": Mix(steering=1)}
        else:
            starts = loop_starts(samples)
            if len(starts) < 2:
                raise UserError(
                    "the model's replies are too short to hold a loop; use prompts that get longer ones"
                )
            split = min(recipe.tuning_replies, max(len(starts) // 4, 1))
            tuning_starts, training_starts = starts[:split], starts[split:]
            edits, kept = self.fit_features(dictionaries, searches, training_starts)
            edits = self.fit_steering(edits, dictionaries, kept, training_starts)
            edits += self.fit_probe(activations, probe_layers, layers, training_starts)
            modes |= self.tune(edits, tuning_starts)
        activations.discard()
        self.measure(edits, modes)
        if self.add_induction(edits, dictionaries, searches, kept):
            modes["induce"] = Mix(induction=1, gated=False)
        return self.assemble(edits, modes, dictionaries, searches, kept)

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
        chosen = attribution.top_layers(contributions, recipe.layer_count, spread=recipe.preset != "paper")
        layers = sorted(set(recipe.features or recipe.layers or chosen))
        if not layers or layers[-1] > len(self.model.blocks):
            raise UserError(f"{self.model.name} has layers 1 to {len(self.model.blocks)}, not {layers}")
        self.stages.say(f"layers {', '.join(map(str, layers))}")
        return layers

    def probe_candidates(self) -> list[int]:
        """Evenly spaced layers; copying needs blocks after the one that it reads from."""
        depth = len(self.model.blocks)
        return sorted(
            {max(depth * step // (PROBE_CANDIDATES + 2), 1) for step in range(1, PROBE_CANDIDATES + 1)}
        )

    def activations(self, samples: Sequence[Sample], layers: Sequence[int]) -> Activations:
        return Activations(
            self.model, samples, layers, self.stages.scratch(f"{'-'.join(map(str, layers))}.bin")
        )

    def dictionary(self, activations: Activations, layer: int) -> Dictionary:
        def train(advance: Advance) -> Dictionary:
            return survey(
                train_sae(self.model, activations, layer, self.recipe, advance), layer, "trained", activations
            )

        settings = self._settings("sae", "sae_width", "sae_active", "sae_samples")
        dictionary = self.stages.run(f"SAE for layer {layer}", settings, train, self.recipe.sae_samples)
        quality = {name: round(dictionary[name], 3) for name in ("explained_variance", "active_features")}  # type: ignore[literal-required]
        self.measurements.setdefault("saes", {})[layer] = quality | {"width": len(dictionary["maximum"])}
        self.stages.say(f"{dictionary['explained_variance']:.0%} of variance explained")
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
        self.stages.say(f"{len(found['repetition_features'])} of {len(found['tested'])} cause repetition")
        return found

    def as_published(self, dictionary: Dictionary) -> Edit:
        """Plain zeroing, and steering away by λ times each feature's mean activation in loops."""
        edit = with_term(dictionary["edit"], Term.FEATURES, gains=-torch.ones_like(dictionary["maximum"]))
        return with_term(
            edit, Term.STEERING, offsets=-self.recipe.steering_coefficient * dictionary["loop_mean"]
        )

    def _fit(self, title: str, learner: Any, starts: Sequence[Sample], number: int, rounds: int) -> Any:
        """One cached round. The learning rate falls over the rounds."""
        recipe = self.recipe

        def work(advance: Advance) -> dict[str, Any]:
            loss = fit_round(self.model, learner, starts, recipe, number, 1 - 0.8 * number / rounds, advance)
            return {"loss": loss, "parameters": learner.parameters()}

        initial = [round(float(parameter.detach().abs().sum()), 3) for parameter in learner.parameters()]
        settings = [
            rounds,
            initial,
            self._settings("kept_features", "round_replies", "rollout_tokens", "epochs", "tuning_replies"),
        ]
        result = self.stages.run(
            f"{title}, round {number + 1} of {rounds}", settings, work, recipe.round_replies * recipe.epochs
        )
        with torch.no_grad():
            for parameter, value in zip(learner.parameters(), result["parameters"], strict=True):
                parameter.copy_(value)
            self.stages.say(f"loss {result['loss']:.3f}")
            return [edit.copy_to("cpu", torch.float32) for edit in learner.edits()]

    def fit_features(
        self, dictionaries: Sequence[Dictionary], searches: Sequence[Search], starts: Sequence[Sample]
    ) -> tuple[list[Edit], list[torch.Tensor]]:
        """The first round fits every feature, to show which to keep. The others fit those alone."""
        recipe, device, title = self.recipe, self.model.device, "Fitting feature gains"
        maxima = [dictionary["maximum"] for dictionary in dictionaries]
        learner = FeatureLearner([each["edit"] for each in dictionaries], maxima, Term.FEATURES, device)
        edits = self._fit(title, learner, starts, 0, recipe.rounds)
        kept = self.choose_features(edits, dictionaries, searches)
        edits = [edit.keep(units) for edit, units in zip(edits, kept, strict=True)]
        maxima = [maximum[units] for maximum, units in zip(maxima, kept, strict=True)]
        learner = FeatureLearner(edits, maxima, Term.FEATURES, device)
        for number in range(1, recipe.rounds):
            edits = self._fit(title, learner, starts, number, recipe.rounds)
        return edits, kept

    def choose_features(
        self, edits: Sequence[Edit], dictionaries: Sequence[Dictionary], searches: Sequence[Search]
    ) -> list[torch.Tensor]:
        return [
            most_useful(edit, dictionary, found["repetition_features"], self.recipe.kept_features)
            for edit, dictionary, found in zip(edits, dictionaries, searches, strict=True)
        ]

    def fit_steering(
        self,
        edits: list[Edit],
        dictionaries: Sequence[Dictionary],
        kept: Sequence[torch.Tensor],
        starts: Sequence[Sample],
    ) -> list[Edit]:
        maxima = [dictionary["maximum"][units] for dictionary, units in zip(dictionaries, kept, strict=True)]
        learner = FeatureLearner(edits, maxima, Term.STEERING, self.model.device)
        for number in range(self.recipe.side_rounds):
            edits = self._fit("Fitting the steering vector", learner, starts, number, self.recipe.side_rounds)
        return edits

    def fit_probe(
        self,
        activations: Activations,
        candidates: Sequence[int],
        layers: Sequence[int],
        starts: Sequence[Sample],
    ) -> list[Edit]:
        """The copying map picks a layer and the rank. One layer alone does little, so the feature layers join it."""
        model, recipe = self.model, self.recipe

        def work(advance: Advance) -> dict[str, Any]:
            task = probes.copy_task(model, recipe.probe_examples, recipe.seed)
            trained, cells = {}, []
            for layer in sorted({*candidates, *layers}):
                trained[layer] = probe = probes.train_probe(activations, layer, recipe.seed)
                if layer in candidates:
                    accuracies = probes.swap_accuracies(
                        model, task, layer, [probe["directions"][:r] for r in PROBE_RANKS]
                    )
                    cells += [
                        (layer, rank, value) for rank, value in zip(PROBE_RANKS, accuracies, strict=True)
                    ]
                advance(1)
            layer, rank, _ = max(cells, key=lambda cell: cell[2])
            return {
                "subspaces": [
                    probes.subspace(trained[each], rank, activations) for each in sorted({layer, *layers})
                ],
                "map": {
                    "baseline": probes.copy_accuracy(model, task),
                    "cells": cells,
                    "layer": layer,
                    "rank": rank,
                },
                "accuracy": {layer: round(probe["accuracy"], 3) for layer, probe in trained.items()},
            }

        found = self.stages.run(
            "Probing for the previous token", recipe.probe_examples, work, len({*candidates, *layers})
        )
        self.measurements["probe"] = found["map"] | {"accuracy": found["accuracy"]}
        self.stages.say(f"copying reads layer {found['map']['layer']}, rank {found['map']['rank']}")
        learner, edits = ProbeLearner(found["subspaces"], model.device), []
        for number in range(recipe.side_rounds):
            edits = self._fit("Fitting the probe edit", learner, starts, number, recipe.side_rounds)
        return edits

    def tune(self, edits: Sequence[Edit], starts: Sequence[Sample]) -> dict[Mode, Mix]:
        recipe = self.recipe
        trials = self.stages.run(
            "Choosing strengths",
            [recipe.tuning_tokens, [mix.model_dump() for mix in tuning.all_mixes()]],
            lambda _: tuning.try_mixes(
                self.model, edits, tuning.all_mixes(), starts, recipe.tuning_tokens, recipe.seed
            ),
        )
        self.measurements["tuning"] = {"replies": len(starts), "trials": trials}
        modes = tuning.choose(trials)
        for mode in sorted(tuning.CANDIDATES.keys() - modes.keys()):
            self.stages.say(f"`{mode}` did no better than no remedy, and is left out")
        return modes

    def measure(self, edits: Sequence[Edit], modes: dict[Mode, Mix]) -> None:
        prompts, tokens = self.prompts.held_out, self.recipe.reply_tokens
        work = partial(holdout.replies_by_mode, self.model, edits, modes, prompts, tokens)
        self.held_out_replies = self.stages.run("Measuring on new prompts", prompts, work, len(modes) + 1)
        self.measurements["held_out"] = {
            "reply_tokens": tokens,
            "modes": holdout.outcomes(self.model, self.held_out_replies),
        }

    def add_induction(
        self,
        edits: list[Edit],
        dictionaries: Sequence[Dictionary],
        searches: Sequence[Search],
        kept: Sequence[torch.Tensor],
    ) -> bool:
        induction = self.stages.run(
            "Choosing what `induce` adds",
            [],
            lambda _: choose_induction(self.model, dictionaries, searches, self.prompts.short, self.recipe),
        )
        if induction is None:
            return False
        index = [dictionary["edit"].layer for dictionary in dictionaries].index(induction["layer"])
        edits[index] = with_term(edits[index], Term.INDUCTION, offsets=induction["offsets"][kept[index]])
        self.measurements["induction"] = {
            name: value for name, value in induction.items() if name != "offsets"
        }
        return True

    def assemble(
        self,
        edits: Sequence[Edit],
        modes: dict[Mode, Mix],
        dictionaries: Sequence[Dictionary],
        searches: Sequence[Search],
        kept: Sequence[torch.Tensor],
    ) -> Guard:
        entries = [
            EditEntry(
                kind="sae",
                layer=edit.layer,
                normalisation=edit.normalisation,
                top_k=edit.top_k,
                source=dictionary["source"],
                feature_ids=units.tolist(),
                repetition_features=found["repetition_features"],
            )
            for edit, dictionary, found, units in zip(edits, dictionaries, searches, kept, strict=False)
        ]
        entries += [EditEntry(kind="probe", layer=edit.layer) for edit in edits[len(entries) :]]
        exported = [
            (entry, edit)
            for entry, edit in zip(entries, edits, strict=True)
            if len(edit.decoder) and (entry.kind == "sae" or "probe" in modes)
        ]
        manifest = Manifest(
            model=self.model.identity,
            modes=modes,
            edits=[entry for entry, _ in exported],
            recipe=self.recipe.model_dump(mode="json", exclude_none=True),
            measurements=self.measurements | {"seconds": self.stages.seconds},
        )
        return Guard(manifest, [edit for _, edit in exported])
