"""The stages of calibration, in order."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from duc_guard.calibration import holdout, probes, tuning
from duc_guard.calibration.activations import Activations
from duc_guard.calibration.assembly import as_published, assemble
from duc_guard.calibration.corpus import Sample, loop_starts
from duc_guard.calibration.feature_search import Search
from duc_guard.calibration.fitting import COVERING, DECIDING, Objective, fit_round
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.induction import SCALES, choose_induction
from duc_guard.calibration.learners import FeatureLearner, ProbeLearner, most_useful, with_term
from duc_guard.calibration.model import Tokens
from duc_guard.calibration.saes import Dictionary
from duc_guard.calibration.stages import Advance
from duc_guard.errors import UserError
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.folder import Guard
from duc_guard.guard.manifest import Mix, Mode

PROBE_RANKS = (64, 128)
PROBE_CANDIDATES = 4
FIRMER = 1.6  # An edit that was fitted to cover the teacher's choices needs about this much to decide them.


class Calibration(Groundwork):
    """One run: the groundwork, then the stages that fit, tune and measure the edits."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.samples: list[Sample] = []
        self.dictionaries: list[Dictionary] = []
        self.searches: list[Search] = []
        self.held_out_replies: dict[Mode, list[Tokens]] = {}

    def run(self) -> Guard:
        recipe = self.recipe
        self.samples = samples = self.write_text()
        layers = self.find_layers()
        probe_layers = self.probe_candidates()
        activations = self.activations(samples, sorted({*layers, *probe_layers}))
        self.dictionaries = dictionaries = [self.dictionary(activations, layer) for layer in layers]
        self.searches = searches = [self.find_features(dictionary) for dictionary in dictionaries]

        modes = Guard.uncalibrated(self.model.identity).manifest.modes
        if recipe.preset == "paper":
            kept = [torch.tensor(found["repetition_features"], dtype=torch.long) for found in searches]
            edits = [
                as_published(each, recipe.steering_coefficient).keep(units)
                for each, units in zip(dictionaries, kept, strict=True)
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
            edits = self.firm_up(edits, dictionaries, kept, training_starts)
            edits += self.fit_probe(activations, probe_layers, layers, training_starts)
            modes |= self.tune(edits, tuning_starts)
        activations.discard()
        self.measure(edits, modes)
        if self.add_induction(edits, dictionaries, searches, kept):
            modes["induce"] = Mix(induction=1, gated=False)
        return assemble(self, edits, modes, dictionaries, searches, kept)

    def probe_candidates(self) -> list[int]:
        """Evenly spaced layers; copying needs blocks after the one that it reads from."""
        depth = len(self.model.blocks)
        return sorted(
            {max(depth * step // (PROBE_CANDIDATES + 2), 1) for step in range(1, PROBE_CANDIDATES + 1)}
        )

    def _fit(
        self,
        title: str,
        learner: Any,
        starts: Sequence[Sample],
        number: int,
        rounds: int,
        objective: Objective = COVERING,
    ) -> Any:
        """One cached round. The learning rate falls over the rounds."""
        recipe, learnt = self.recipe, [*learner.parameters(), *learner.saliencies]

        def work(advance: Advance) -> dict[str, Any]:
            rate_scale = 1 - 0.8 * number / rounds
            loss = fit_round(self.model, learner, starts, recipe, objective, number, rate_scale, advance)
            return {"loss": loss, "learnt": learnt}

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
            for tensor, value in zip(learnt, result["learnt"], strict=True):
                tensor.copy_(value)
            self.stages.say(f"loss {result['loss']:.3f}")
            return [edit.copy_to("cpu", torch.float32) for edit in learner.edits()]

    def fit_features(
        self, dictionaries: Sequence[Dictionary], searches: Sequence[Search], starts: Sequence[Sample]
    ) -> tuple[list[Edit], list[torch.Tensor]]:
        """Every feature is fitted at first. Each round of the first half then drops the least useful."""
        recipe, prunings = self.recipe, (self.recipe.rounds + 1) // 2
        edits = [dictionary["edit"] for dictionary in dictionaries]
        kept = [torch.arange(len(edit.decoder)) for edit in edits]
        for number in range(recipe.rounds):
            learner = self._learner(edits, dictionaries, kept, Term.FEATURES)
            edits = self._fit("Fitting feature gains", learner, starts, number, recipe.rounds)
            for index, found in enumerate(searches if number < prunings else ()):
                width = len(kept[index])
                count = round(width * (recipe.kept_features / width) ** (1 / (prunings - number)))
                required = torch.tensor(found["repetition_features"][: recipe.kept_features // 4])
                units = self.choose_units(
                    learner.saliencies[index].cpu(), torch.isin(kept[index], required), count
                )
                edits[index], kept[index] = edits[index].keep(units), kept[index][units]
        return edits, kept

    def choose_units(self, saliency: torch.Tensor, required: torch.Tensor, count: int) -> torch.Tensor:
        return most_useful(saliency, required, count)

    def _learner(
        self,
        edits: Sequence[Edit],
        dictionaries: Sequence[Dictionary],
        kept: Sequence[torch.Tensor],
        term: Term,
    ) -> FeatureLearner:
        maxima = [dictionary["maximum"][units] for dictionary, units in zip(dictionaries, kept, strict=True)]
        return FeatureLearner(edits, maxima, term, self.model.device)

    def fit_steering(
        self,
        edits: list[Edit],
        dictionaries: Sequence[Dictionary],
        kept: Sequence[torch.Tensor],
        starts: Sequence[Sample],
    ) -> list[Edit]:
        """It starts as what the feature edit adds in the mean loop."""
        means = [dictionary["loop_mean"][units] for dictionary, units in zip(dictionaries, kept, strict=True)]
        edits = [
            with_term(edit, Term.STEERING, offsets=(edit.offsets + edit.gains * mean)[Term.FEATURES])
            for edit, mean in zip(edits, means, strict=True)
        ]
        learner = self._learner(edits, dictionaries, kept, Term.STEERING)
        for number in range(self.recipe.side_rounds):
            edits = self._fit("Fitting the steering vector", learner, starts, number, self.recipe.side_rounds)
        return edits

    def firm_up(
        self,
        edits: list[Edit],
        dictionaries: Sequence[Dictionary],
        kept: Sequence[torch.Tensor],
        starts: Sequence[Sample],
    ) -> list[Edit]:
        """Refit the feature edit to turn a greedy reply by itself."""
        term, rounds = Term.FEATURES, self.recipe.deciding_rounds
        edits = [
            with_term(edit, term, FIRMER * edit.gains[term], FIRMER * edit.offsets[term]) for edit in edits
        ]
        learner = self._learner(edits, dictionaries, kept, term)
        for number in range(rounds):
            edits = self._fit("Firming up the feature edit", learner, starts, number, rounds, DECIDING)
        return edits

    def fit_probe(
        self,
        activations: Activations,
        candidates: Sequence[int],
        layers: Sequence[int],
        starts: Sequence[Sample],
    ) -> list[Edit]:
        """The copying map picks a layer and the rank. One layer does little, so the SAEs' layers join it."""
        model, recipe = self.model, self.recipe

        def work(advance: Advance) -> dict[str, Any]:
            task = probes.copy_task(model, recipe.probe_examples, recipe.seed)
            swaps, trained, cells = probes.Swaps(model, task), {}, []
            for layer in sorted({*candidates, *layers}):
                trained[layer] = probe = probes.train_probe(activations, layer, recipe.seed)
                if layer in candidates:
                    cells += [
                        (layer, rank, swaps.accuracy(layer, probe["directions"][:rank]))
                        for rank in PROBE_RANKS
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
        inputs = [prompts, {mode: mix.model_dump() for mode, mix in modes.items()}]
        self.held_out_replies = self.stages.run("Measuring on new prompts", inputs, work, len(modes) + 1)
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
        work = partial(
            choose_induction, self.model, dictionaries, searches, kept, self.prompts.short, self.recipe
        )
        induction = self.stages.run("Choosing what `induce` adds", SCALES, work, len(dictionaries) + 1)
        if induction is None:
            return False
        index = [dictionary["edit"].layer for dictionary in dictionaries].index(induction["layer"])
        edits[index] = with_term(edits[index], Term.INDUCTION, offsets=induction["offsets"][kept[index]])
        self.measurements["induction"] = {
            name: value for name, value in induction.items() if name != "offsets"
        }
        scores = ", ".join(f"{name} {estimate[0]:.2f}" for name, estimate in induction["scores"].items())
        self.stages.say(f"repeat scores: {scores}")
        return True
