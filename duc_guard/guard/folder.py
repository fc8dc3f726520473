"""A guard, and the folder that holds it."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor

from duc_guard.errors import UserError
from duc_guard.guard.edit import TENSORS, Edit, Term
from duc_guard.guard.manifest import FORMAT_VERSION, GENTLE_BACKSTOP, EditEntry, Manifest, ModelIdentity

MANIFEST, WEIGHTS, REPORT = "guard.json", "guard.safetensors", "report.html"
SIZE_LIMITS = {MANIFEST: 16 * 2**20, WEIGHTS: 2 * 2**30}


@dataclass(frozen=True)
class Guard:
    manifest: Manifest
    edits: list[Edit] = field(default_factory=list)  # In the order of `manifest.edits`.

    @classmethod
    def uncalibrated(cls, model: ModelIdentity) -> Self:
        """The gate and the backstop, which fit any model."""
        return cls(Manifest(model=model, modes={"on": GENTLE_BACKSTOP, "backstop": GENTLE_BACKSTOP}))

    @property
    def digest(self) -> str:
        """Differs between guards that edit differently."""
        behaviour = self.manifest.model_dump_json(include={"modes", "edits", "weights_sha256"})
        return hashlib.sha256(behaviour.encode()).hexdigest()[:16]


def load_guard(folder: Path) -> Guard:
    try:
        manifest = _parse_manifest(_read(folder, MANIFEST))
        weights = _read(folder, WEIGHTS)
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise ValueError(f"{WEIGHTS} is damaged or cut short: its checksum differs from the manifest's")
        tensors = safetensors.torch.load(weights)
        edits = [
            _edit(index, entry, tensors, manifest.model.width) for index, entry in enumerate(manifest.edits)
        ]
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UserError(f"cannot use the guard in {folder}: {MANIFEST}: {where}: {problem['msg']}") from None
    except (ValueError, SafetensorError, RecursionError) as error:
        raise UserError(f"cannot use the guard in {folder}: {error}") from None
    return Guard(manifest, edits)


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise ValueError(f"it has no {name}")
    if path.stat().st_size > SIZE_LIMITS[name]:
        raise ValueError(f"{name} is over the limit of {SIZE_LIMITS[name] >> 20} MB")
    return path.read_bytes()


def _parse_manifest(data: bytes) -> Manifest:
    try:
        fields = json.loads(data)
    except ValueError as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(f"its format is version {version}, newer than {FORMAT_VERSION}; upgrade duc-guard")
    return Manifest.model_validate(fields)


def _edit(index: int, entry: EditEntry, stored: Mapping[str, Tensor], width: int) -> Edit:
    tensors = {}
    for name in TENSORS:
        tensor = stored.get(f"{index}.{name}")
        if tensor is None or not tensor.is_floating_point() or not tensor.dim():
            raise ValueError(f"{WEIGHTS} lacks the floating-point tensor {index}.{name}")
        tensors[name] = tensor.float()
        if not tensors[name].isfinite().all():
            raise ValueError(f"tensor {index}.{name} holds values that are not finite")
    units = len(tensors["decoder"])
    read = max(len(tensors["encoder"]), units, entry.top_k) if entry.top_k else units
    shapes = [(read, width), (read,), (read,), (units, width), (len(Term), units), (len(Term), units)]
    for (name, tensor), shape in zip(tensors.items(), shapes, strict=True):
        if tensor.shape != shape:
            raise ValueError(f"tensor {index}.{name} has shape {tuple(tensor.shape)}, not {shape}")
    return Edit(entry.layer, entry.normalisation, entry.top_k, **tensors)


def require_replaceable(folder: Path) -> None:
    """Saving replaces the whole folder, so it may hold nothing but a guard."""
    if folder.exists():
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder")
        if others := sorted({path.name for path in folder.iterdir()} - {MANIFEST, WEIGHTS, REPORT}):
            raise UserError(
                f"{folder} holds {others[0]}, which is not part of a guard; choose another folder"
            )


def save_guard(guard: Guard, folder: Path, report: str | None = None) -> None:
    """Write a complete folder beside `folder`, then rename it, so that a failure leaves the old guard."""
    require_replaceable(folder)
    weights = safetensors.torch.save(
        {
            f"{index}.{name}": tensor.detach().to("cpu", _stored_dtype(name), copy=True).contiguous()
            for index, edit in enumerate(guard.edits)
            for name, tensor in edit.tensors().items()
        }
    )
    manifest = guard.manifest.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
    files = {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n", WEIGHTS: weights}
    if report is not None:
        files[REPORT] = report.encode()

    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir()
        for name, content in files.items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        load_guard(new)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(staging)


def _stored_dtype(name: str) -> torch.dtype:
    return torch.float16 if name in ("encoder", "decoder") else torch.float32
