"""Puts a calibration's edits and findings together as a guard."""

from collections.abc import Sequence

import torch

from duc_guard.calibration.feature_search import Search
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.learners import with_term
from duc_guard.calibration.saes import Dictionary
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.folder import Guard
from duc_guard.guard.manifest import EditEntry, Manifest, Mix, Mode


def as_published(dictionary: Dictionary, coefficient: float) -> Edit:
    """Plain zeroing, and steering away by λ times each feature's mean activation in loops."""
    edit = with_term(dictionary["edit"], Term.FEATURES, gains=-torch.ones_like(dictionary["maximum"]))
    return with_term(edit, Term.STEERING, offsets=-coefficient * dictionary["loop_mean"])


def assemble(
    run: Groundwork,
    edits: Sequence[Edit],
    modes: dict[Mode, Mix],
    dictionaries: Sequence[Dictionary],
    searches: Sequence[Search],
    kept: Sequence[torch.Tensor],
) -> Guard:
    """`edits` holds one edit for each dictionary, then the probe's."""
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
        model=run.model.identity,
        modes=modes,
        edits=[entry for entry, _ in exported],
        recipe=run.recipe.model_dump(mode="json", exclude_none=True),
        measurements=run.measurements | {"seconds": run.stages.seconds},
    )
    return Guard(manifest, [edit for _, edit in exported])
