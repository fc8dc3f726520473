"""`guard.json`: which model a guard fits, what each mode does, and what was measured."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 1
Mode = Literal["off", "on", "deactivate", "steer", "probe", "backstop", "induce"]
MODES: tuple[Mode, ...] = get_args(Mode)
Strength = Annotated[float, Field(ge=0, le=100)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Mix(Record):
    """How much of each remedy a mode uses. The first four are the edit's terms, in order."""

    features: Strength = 0
    steering: Strength = 0
    probe: Strength = 0
    induction: Strength = 0
    backstop: Strength = 0
    gated: bool = True

    @property
    def terms(self) -> tuple[float, ...]:
        return self.features, self.steering, self.probe, self.induction

    @property
    def edits_stream(self) -> bool:
        return any(self.terms)

    def scaled(self, strength: float) -> Self:
        return self.model_copy(
            update={name: value * strength for name, value in self.model_dump(exclude={"gated"}).items()}
        )


GENTLE_BACKSTOP = Mix(backstop=0.4)  # It rises while a loop lasts; a harder start only makes worse text.


class ModelIdentity(Record):
    name: str = Field(max_length=500)
    model_type: str = Field(max_length=100)
    layers: int = Field(gt=0)
    width: int = Field(gt=0)
    vocabulary_digest: str = Field(max_length=64)
    # Samples of the normalisation weights, which quantisation leaves alone; see `identity.py`.
    fingerprint: list[float] = Field(default=[], max_length=4096)


class EditEntry(Record):
    """One edit. Its tensors are stored as `<position in the list>.<name>`."""

    kind: Literal["sae", "probe"]
    layer: int = Field(gt=0)
    normalisation: Literal["none", "layer_norm", "constant_norm_rescale"] = "none"
    top_k: int | None = Field(default=None, gt=0)
    source: str = Field(default="", max_length=500)
    feature_ids: list[int] = []
    repetition_features: list[int] = []


class Manifest(Record):
    format_version: Literal[1] = 1
    model: ModelIdentity
    modes: dict[Mode, Mix]
    edits: list[EditEntry] = Field(default=[], max_length=64)
    weights_sha256: str = ""
    recipe: dict[str, Any] = {}
    measurements: dict[str, Any] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "on" not in self.modes or "off" in self.modes:
            raise ValueError("modes must include 'on', and 'off' cannot be redefined")
        if any(edit.layer > self.model.layers for edit in self.edits):
            raise ValueError("an edit lies past the model's last layer")
        return self
