"""Finds the guard for a model: in a folder, in a hub repository, or among the bundled ones."""

import json
import logging
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError, safe_open
from torch import nn
from transformers.utils.hub import cached_file

from duc_guard.errors import UserError
from duc_guard.guard.folder import MANIFEST, WEIGHTS, Guard, load_guard
from duc_guard.guard.identity import fingerprint, mismatch, require_fit, same_weights
from duc_guard.guard.manifest import ModelIdentity

AUTO = "auto"
BUNDLED = Path(__file__).parents[1] / "bundled"
_CHECKPOINT = "model.safetensors"

logger = logging.getLogger(__name__)


def guard_folder(source: str) -> Path:
    """`source` is a folder, or a hub repository with an optional `@revision`."""
    folder = Path(source).expanduser()
    if folder.exists():
        return folder.resolve()
    repository, _, revision = source.partition("@")
    if repository.count("/") != 1 or repository.startswith((".", "/", "~")) or folder.parent.is_dir():
        raise UserError(f"cannot use the guard in {source}: there is no such folder")
    try:
        manifest = Path(hf_hub_download(repository, MANIFEST, revision=revision or None))
        # The snapshot is named after its commit, so both files come from the same one.
        hf_hub_download(repository, WEIGHTS, revision=manifest.parent.name)
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise UserError(
            f"the guard {source} is neither a folder nor a readable hub repository with a {MANIFEST} "
            f"({type(error).__name__})"
        ) from None
    return manifest.parent


def find_guard(
    source: str,
    model: ModelIdentity,
    *,
    quantised: bool = False,
    revision: str | None = None,
    cache_dir: str | None = None,
) -> tuple[Guard, Path | None]:
    """The guard and its folder. `auto` takes a bundled guard if one fits, or else the backstop alone."""

    def has_weights_of(guard: Guard) -> bool | None:
        found = model.fingerprint or _stored_fingerprint(model, revision, cache_dir)
        return same_weights(guard.manifest.model.fingerprint, found) if found else None

    if source == AUTO:
        for manifest in sorted(BUNDLED.glob(f"*/{MANIFEST}")):
            guard = load_guard(manifest.parent)
            if not mismatch(guard.manifest.model, model) and has_weights_of(guard):
                return guard, manifest.parent
        return Guard.uncalibrated(model), None

    folder = guard_folder(source)
    guard = load_guard(folder)
    made_for = guard.manifest.model
    require_fit(made_for, model)
    same = has_weights_of(guard)
    if same is False and not quantised:  # Some quantisers fold their scales into the normalisation.
        raise UserError(
            f"the guard was made for {made_for.name}, which {model.name} is not: its weights differ"
        )
    if not same:
        logger.warning("cannot confirm that %s has the weights of %s", model.name, made_for.name)
    return guard, folder


def _stored_fingerprint(model: ModelIdentity, revision: str | None, cache_dir: str | None) -> list[float]:
    """Read from the checkpoint, so before the model loads and whatever an engine makes of the weights."""

    def fetch(name: str) -> str:
        return str(cached_file(model.name, name, revision=revision, cache_dir=cache_dir))

    def last_norm(names: list[str]) -> str:
        endings = tuple(f".{model.layers - 1}.{norm}.weight" for norm in ("input_layernorm", "ln_1"))
        return min((name for name in names if name.endswith(endings)), key=len)

    try:
        try:
            checkpoint = fetch(_CHECKPOINT)
        except OSError:
            shards = json.loads(Path(fetch(f"{_CHECKPOINT}.index.json")).read_bytes())["weight_map"]
            checkpoint = fetch(shards[last_norm(shards)])
        with safe_open(checkpoint, "pt") as tensors:
            weight = tensors.get_tensor(last_norm(tensors.keys()))
    except OSError, ValueError, SafetensorError:
        return []
    return fingerprint(nn.ModuleDict({"ln_1": nn.ParameterDict({"weight": weight})}), model.width)
