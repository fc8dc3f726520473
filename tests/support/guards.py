"""Guards with random edits, strong enough to change tokens, for tests of the machinery around them."""

import torch

from duc_guard.guard.edit import NO_THRESHOLD, Edit, Term
from duc_guard.guard.folder import Guard, load_guard, save_guard
from duc_guard.guard.manifest import EditEntry, Manifest, Mix

MIXES = {
    "on": Mix(features=1, steering=1, backstop=1),
    "deactivate": Mix(features=1, steering=1),
    "steer": Mix(steering=1),
    "probe": Mix(probe=1),
    "backstop": Mix(backstop=1),
    "induce": Mix(induction=1, gated=False),
}
UNITS = 12


def random_guard(identity, folder, *, layers=None, steering=0.3, seed=0):
    """Save a guard with an SAE edit at each of `layers` and a probe at the last, and load it again."""
    generator = torch.Generator().manual_seed(seed)
    layers = layers or (1, identity.layers - 1)
    entries = [EditEntry(kind="sae", layer=layer) for layer in layers]
    entries.append(EditEntry(kind="probe", layer=layers[-1]))
    edits = []
    for entry in entries:
        directions = torch.randn(UNITS, identity.width, generator=generator)
        directions /= directions.norm(dim=1, keepdim=True)
        gains, offsets = torch.zeros(2, len(Term), UNITS)
        if entry.kind == "probe":
            gains[Term.PROBE] = -1
        else:
            gains[Term.FEATURES], gains[Term.INDUCTION] = (
                -1,
                1,
            )  # Every SAE mode but `steer` reads the stream.
            offsets[[Term.STEERING, Term.INDUCTION]] = steering * torch.randn(2, UNITS, generator=generator)
        edits.append(
            Edit(
                entry.layer,
                encoder=directions,
                bias=torch.zeros(UNITS),
                threshold=torch.full((UNITS,), NO_THRESHOLD if entry.kind == "probe" else 0.0),
                decoder=directions,
                gains=gains,
                offsets=offsets,
            )
        )
    save_guard(Guard(Manifest(model=identity, modes=MIXES, edits=entries), edits), folder)
    return load_guard(folder)
