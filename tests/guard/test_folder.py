import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from duc_guard.errors import UserError
from duc_guard.guard import folder as folders
from duc_guard.guard.folder import MANIFEST, WEIGHTS, Guard, load_guard, save_guard
from duc_guard.guard.identity import require_fit
from duc_guard.guard.manifest import EditEntry, Manifest, Mix, ModelIdentity
from tests.guard.test_edit import WIDTH, random_edit

MODEL = ModelIdentity(name="tiny", model_type="gpt2", layers=2, width=WIDTH, vocabulary_digest="abc")


def guard(seed=0):
    manifest = Manifest(model=MODEL, modes={"on": Mix(features=1)}, edits=[EditEntry(kind="sae", layer=1)])
    return Guard(manifest, [random_edit(seed)])


@pytest.fixture
def saved(tmp_path):
    save_guard(guard(), tmp_path / "guard", "<p>report</p>")
    return tmp_path / "guard"


def rewrite(folder, change_manifest=lambda fields: None, change_tensors=lambda tensors: None):
    fields = json.loads((folder / MANIFEST).read_text())
    tensors = safetensors.torch.load((folder / WEIGHTS).read_bytes())
    change_tensors(tensors)
    (folder / WEIGHTS).write_bytes(weights := safetensors.torch.save(tensors))
    fields["weights_sha256"] = hashlib.sha256(weights).hexdigest()
    change_manifest(fields)
    (folder / MANIFEST).write_text(json.dumps(fields))


def test_round_trip(saved):
    loaded = load_guard(saved)
    assert loaded.manifest.modes == guard().manifest.modes
    torch.testing.assert_close(loaded.edits[0].tensors(), guard().edits[0].tensors(), atol=2e-3, rtol=1e-3)
    assert saved.stat().st_mode & 0o055 == 0o055
    assert [path.name for path in saved.parent.iterdir()] == ["guard"]


def test_a_manifest_saved_by_a_windows_editor_opens(saved):
    digest = load_guard(saved).digest
    (saved / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (saved / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert load_guard(saved).digest == digest


def test_saving_replaces_a_guard_but_never_other_files(saved):
    before = load_guard(saved).digest
    save_guard(guard(1), saved)
    assert load_guard(saved).digest != before
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt"):
        save_guard(guard(), saved)
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_guard_whole(saved, monkeypatch):
    def full(_descriptor):
        raise OSError("No space left on device")

    before = load_guard(saved).digest
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save_guard(guard(1), saved)
    assert load_guard(saved).digest == before
    assert [path.name for path in saved.parent.iterdir()] == ["guard"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-9]), "cut short"),
        (lambda folder: (folder / MANIFEST).unlink(), "no guard.json"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "not JSON"),
        (lambda folder: os.truncate(folder / WEIGHTS, folders.SIZE_LIMITS[WEIGHTS] + 1), "over the limit"),
        (
            lambda folder: rewrite(folder, lambda fields: fields.update(format_version=2, new=1)),
            "upgrade duc-guard",
        ),
        (lambda folder: rewrite(folder, lambda fields: fields["edits"][0].update(layer=3)), "last layer"),
        (lambda folder: rewrite(folder, lambda fields: fields["edits"][0].update(top_k=99)), "shape"),
        (lambda folder: rewrite(folder, change_tensors=lambda t: t["0.bias"].fill_(torch.nan)), "not finite"),
        (lambda folder: rewrite(folder, change_tensors=lambda t: t.pop("0.gains")), "0.gains"),
        (
            lambda folder: rewrite(folder, change_tensors=lambda t: t.update({"0.bias": torch.zeros(3)})),
            "shape",
        ),
    ],
)
def test_a_damaged_guard_is_refused_with_its_cause(saved, damage, message):
    damage(saved)
    with pytest.raises(UserError, match=message):
        load_guard(saved)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(data=st.data())
def test_any_changed_field_or_byte_is_refused_or_gives_a_working_guard(saved, data):
    folder = shutil.copytree(saved, saved.with_name("copy"), dirs_exist_ok=True)

    def change(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.booleans()):
            change(node[key])
        else:
            node[key] = data.draw(values)

    if data.draw(st.booleans()):
        rewrite(folder, change)
    else:
        weights = bytearray((folder / WEIGHTS).read_bytes())
        weights[data.draw(st.integers(0, len(weights) - 1))] = data.draw(st.integers(0, 255))
        rewrite(folder, lambda fields: fields.update(weights_sha256=hashlib.sha256(weights).hexdigest()))
        (folder / WEIGHTS).write_bytes(weights)
    try:
        loaded = load_guard(folder)
    except UserError as error:
        assert str(folder) in str(error)
    else:
        assert all(edit(torch.randn(2, WIDTH), torch.ones(2, 4)).isfinite().all() for edit in loaded.edits)


def test_a_guard_for_another_model_names_the_difference():
    require_fit(MODEL, MODEL.model_copy(update={"name": "./local-copy"}))
    with pytest.raises(UserError, match=r"made for tiny.*layers is 6, not 2"):
        require_fit(MODEL, MODEL.model_copy(update={"name": "other", "layers": 6}))


def test_a_guard_of_format_1_opens_whole():
    loaded = load_guard(Path(__file__).parent / "released" / "format-1")
    assert loaded.manifest.modes == {
        "on": Mix(features=0.5, backstop=1),
        "induce": Mix(induction=1, gated=False),
    }
    assert loaded.manifest.edits[0].repetition_features == [4]
    assert loaded.manifest.measurements == {"corpus": {"replies": 8}}
    changes = [float(edit(torch.arange(8.0)[None], torch.ones(1, 4)).sum()) for edit in loaded.edits]
    assert changes == pytest.approx([12.16, 5.51], abs=0.01)
