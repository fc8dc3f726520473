"""Pretrained SAEs, from a sae_lens release or a folder: which layers they cover, and loading one."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from torch import nn

from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.saes import ARCHITECTURES
from duc_guard.errors import UserError

CONFIG = "cfg.json"
_BLOCK_INPUT = re.compile(r"blocks\.(\d+)\.hook_(?:resid_pre|in)\b")
_BLOCK_OUTPUT = re.compile(
    r"blocks\.(\d+)\.hook_(?:resid_post|out)\b|(?:^|\.)(?:layers|h)\.(\d+)(?:\.output)?$"
)
_NUMBERED = re.compile(r"(?i)(?:layer|block|\bl)[_.-]?(\d+)")


def layer_of(hook: str) -> int | None:
    """Layer n is the stream that enters block n, counted from 0. Other hook points have no layer."""
    if found := _BLOCK_INPUT.search(hook):
        return int(found[1])
    if found := _BLOCK_OUTPUT.search(hook):
        return int(found[1] or found[2]) + 1
    return None


@dataclass(frozen=True)
class Pretrained:
    name: str
    ids: dict[int, str]  # By layer: a release's ids, or paths within the folder.
    neuronpedia: dict[str, str | None]  # By id.
    folder: Path | None = None

    @classmethod
    def find(cls, name: str, chosen: Mapping[int, str]) -> Self:
        """A layer with several SAEs gets the first, unless `chosen` names another."""
        folder = Path(name).expanduser()
        layers, neuronpedia = _list_folder(folder) if folder.is_dir() else _list_release(name, chosen)
        if unknown := sorted(set(chosen.values()) - layers.keys()):
            raise UserError(f"{name} has no SAE {unknown[0]!r}; it has {', '.join(list(layers)[:4])}")
        ids = {layer: each for each, layer in reversed(layers.items()) if layer} | dict(chosen)
        if not ids:
            raise UserError(f"{name} has no SAE of the residual stream between two blocks")
        return cls(name, dict(sorted(ids.items())), neuronpedia, folder if folder.is_dir() else None)

    def source(self, layer: int) -> str:
        """A folder's name stands for its path, since guards get shared."""
        return Path(self.folder.resolve().name if self.folder else self.name, self.ids[layer]).as_posix()

    def version(self, layer: int) -> list[Any]:
        """Changes when the SAE does."""
        files = sorted((self.folder / self.ids[layer]).iterdir()) if self.folder else []
        stamps = [(str(file.resolve()), file.stat().st_mtime_ns) for file in files if file.is_file()]
        return [self.ids[layer], *stamps]

    def load(self, layer: int, model: LanguageModel) -> Any:
        from sae_lens import SAE

        source, device = self.source(layer), str(model.device)
        try:
            with warnings.catch_warnings():  # Its advice on centring is for TransformerLens.
                warnings.filterwarnings("ignore", r"\s*This SAE has non-empty")
                if self.folder:
                    sae = SAE.load_from_disk(self.folder / self.ids[layer], device, "float32")
                else:
                    sae = SAE.from_pretrained(self.name, self.ids[layer], device, "float32")
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise UserError(f"cannot load the SAE {source}: {' '.join(str(error).split())[:200]}") from None
        architecture, hook = sae.cfg.architecture(), sae.cfg.metadata.hook_name
        if architecture not in ARCHITECTURES:
            raise UserError(f"the SAE {source} is {architecture}, not one of {', '.join(ARCHITECTURES)}")
        if hook and layer_of(hook) != layer:
            raise UserError(f"the SAE {source} reads {hook}, not the stream that enters block {layer}")
        if sae.cfg.d_in != model.identity.width:
            raise UserError(
                f"the SAE {source} has width {sae.cfg.d_in}, and {model.name} has {model.identity.width}"
            )
        return sae


def expects_centring(sae: Any, model: LanguageModel) -> bool:
    """TransformerLens can subtract the stream's mean, which it does only where LayerNorm hides that."""
    asked = (sae.cfg.metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights", False)
    return bool(asked) and any(isinstance(module, nn.LayerNorm) for module in model.blocks[0].modules())


# Each id's layer, and its Neuronpedia name.
type Listing = tuple[dict[str, int | None], dict[str, str | None]]


def _list_folder(folder: Path) -> Listing:
    layers, neuronpedia = {}, {}
    for path in sorted(folder.rglob(CONFIG)):
        each = path.parent.relative_to(folder).as_posix()
        try:
            config = json.loads(path.read_bytes())
            fields = config | config.get("metadata", {})
            layers[each] = layer_of(fields.get("hook_name") or fields.get("hook_point") or "")
        except ValueError, TypeError, AttributeError:
            raise UserError(f"{path} is not a sae_lens configuration") from None
        neuronpedia[each] = fields.get("neuronpedia_id")
    if not layers:
        raise UserError(f"{folder} holds no {CONFIG}; save each SAE with sae_lens's `save_model`")
    return layers, neuronpedia


def _list_release(name: str, chosen: Mapping[int, str]) -> Listing:
    from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

    catalogue = get_pretrained_saes_directory()
    if name in catalogue:
        return {each: _likely_layer(each) for each in catalogue[name].saes_map}, catalogue[
            name
        ].neuronpedia_id
    if chosen and name.count("/") == 1:  # A hub repository, which has no list of its SAEs.
        return {each: layer for layer, each in chosen.items()}, {}
    near = "".join(f"; did you mean {match}?" for match in get_close_matches(name, catalogue, 1))
    raise UserError(f"{name} is neither a folder nor a sae_lens release{near}")


def _likely_layer(sae_id: str) -> int | None:
    """An id that names no hook point is taken to read a block's output. Loading checks that."""
    if "hook_" in sae_id:
        return layer_of(sae_id)
    found = _NUMBERED.search(sae_id)
    return int(found[1]) + 1 if found else None
