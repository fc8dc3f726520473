import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sae_lens
import torch
from sae_lens.loading import pretrained_sae_loaders
from safetensors.torch import save_file

from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.pretrained import Pretrained, expects_centring, layer_of
from duc_guard.calibration.recipe import load_recipe
from duc_guard.calibration.saes import as_edit
from duc_guard.errors import UserError
from duc_guard.guard.edit import Term
from duc_guard.guard.folder import load_guard
from tests.support import tiny as tiny_module
from tests.support.calibrations import calibrate, groundwork, perfect_sae
from tests.support.tiny import WIDTH

RECIPES = Path(__file__).parents[2] / "calibration"
ARCHITECTURES = {
    "standard": (sae_lens.StandardSAE, sae_lens.StandardSAEConfig, {}),
    "gated": (sae_lens.GatedSAE, sae_lens.GatedSAEConfig, {}),
    "jumprelu": (sae_lens.JumpReLUSAE, sae_lens.JumpReLUSAEConfig, {}),
    "topk": (sae_lens.TopKSAE, sae_lens.TopKSAEConfig, {"k": 7}),
    "rescaled": (sae_lens.TopKSAE, sae_lens.TopKSAEConfig, {"k": 7, "rescale_acts_by_decoder_norm": True}),
}


def assert_zeroes_as_sae_lens_does(sae, edit, stream, centred=False):
    """Deactivating some features changes the stream by the difference of sae_lens's two decodings."""
    seen = stream - stream.mean(1, keepdim=True) if centred else stream
    features = sae.encode(seen)
    units = (features > 0).sum(0).topk(9).indices
    whole = sae.decode(features)
    expected = sae.decode(sae.encode(seen).index_fill(1, units, 0)) - whole
    edit = edit.keep(units)
    change = edit.with_tensors(gains=-torch.ones_like(edit.gains))(
        stream, torch.eye(len(Term))[Term.FEATURES]
    )
    assert expected.abs().max() > 0.01
    torch.testing.assert_close(change, expected, atol=1e-4 * float(whole.detach().abs().max()), rtol=1e-3)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("subtracts_bias", [False, True])
@pytest.mark.parametrize("normalisation", ["none", "layer_norm", "constant_norm_rescale"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_edits_equal_sae_lens(architecture, normalisation, subtracts_bias, centred):
    torch.manual_seed(0)
    kind, config, options = ARCHITECTURES[architecture]
    sae = kind(
        config(16, 48, apply_b_dec_to_input=subtracts_bias, normalize_activations=normalisation, **options)
    )
    for parameter in sae.requires_grad_(False).parameters():
        parameter.normal_(0, 0.5)
    stream = 3 * torch.randn(64, 16) + 2
    edit = as_edit(sae, 1, centred)
    assert_zeroes_as_sae_lens_does(sae, edit, stream, centred)
    if normalisation == "none":
        seen = stream - stream.mean(1, keepdim=True) if centred else stream
        torch.testing.assert_close(edit.activations(stream), sae.encode(seen), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("hook", "layer"),
    [
        ("blocks.9.hook_resid_pre", 9),
        ("blocks.9.hook_resid_post", 10),
        ("model.layers.22", 23),
        ("transformer.h.0", 1),
        ("blocks.9.hook_resid_mid", None),
        ("blocks.9.hook_mlp_out", None),
        ("blocks.9.attn.hook_out", None),
        ("model.layers.3.mlp", None),
    ],
)
def test_hook_points(hook, layer):
    assert layer_of(hook) == layer


@pytest.mark.parametrize(
    ("name", "ids", "width"),
    [
        ("gpt2-res-jb", ["blocks.9.hook_resid_pre", "blocks.11.hook_resid_pre"], 24_576),
        ("gemma-2-2b", ["layer_22/width_16k/canonical", "layer_24/width_16k/canonical"], 16_384),
        ("llama-3.1-8b", ["l24r_8x", "l29r_8x"], 32_768),
    ],
)
def test_the_papers_recipes_name_its_saes_in_the_catalogue(name, ids, width):
    recipe = load_recipe(RECIPES / f"{name}.toml")
    release = Pretrained.find(recipe.sae, recipe.sae_ids)
    assert [release.ids[layer] for layer in recipe.features] == ids
    assert all(release.neuronpedia[each] for each in ids)
    assert all(0 <= feature < width for features in recipe.features.values() for feature in features)


def gpt2_res_jb(width):
    config = {"d_in": width, "d_sae": 96, "dtype": "torch.float32", "hook_point": "blocks.2.hook_resid_pre"}
    shapes = {"W_enc": (width, 96), "W_dec": (96, width), "b_enc": (96,), "b_dec": (width,)}
    return {
        "cfg.json": config | {"model_name": "gpt2-small", "hook_point_layer": 2},
        "sae_weights.safetensors": {name: torch.randn(shape) for name, shape in shapes.items()},
        "sparsity.safetensors": {"sparsity": torch.zeros(96)},
    }


def llama_scope(width):
    shapes = {
        "encoder.weight": (96, width),
        "decoder.weight": (width, 96),
        "encoder.bias": (96,),
        "decoder.bias": (width,),
    }
    return {
        "hyperparams.json": {
            "d_model": width,
            "d_sae": 96,
            "hook_point_in": "blocks.1.hook_resid_post",
            "jump_relu_threshold": 0.3,
            "dataset_average_activation_norm": {"in": 2.0},
        },
        "final.safetensors": {name: torch.randn(shape) for name, shape in shapes.items()},
    }


def gemma_scope(width):
    units = 16_384
    shapes = {"W_enc": (width, units), "W_dec": (units, width), "b_enc": (units,), "b_dec": (width,)}
    arrays = {name: torch.randn(shape).half().numpy() for name, shape in shapes.items()}
    return {"params.npz": arrays | {"threshold": np.full(units, 0.5)}}


@pytest.mark.parametrize(
    ("family", "release", "files", "width"),
    [
        ("gpt2", "gpt2-small-res-jb", gpt2_res_jb, WIDTH),
        ("llama", "llama_scope_lxr_8x", llama_scope, WIDTH),
        ("gemma2", "gemma-scope-2b-pt-res-canonical", gemma_scope, 2304),  # sae_lens fixes its shape.
    ],
)
def test_each_release_format_on_its_architecture(family, release, files, width, tmp_path, monkeypatch):
    """sae_lens's own loader reads random weights in the release's format, in place of the download."""
    monkeypatch.setitem(tiny_module.FAMILIES, family, tiny_module.FAMILIES[family] | {"hidden_size": width})
    model = LanguageModel(family, tiny_module.make_network(family), tiny_module.make_tokenizer())
    for name, content in files(width).items():
        match Path(name).suffix:
            case ".json":
                (tmp_path / name).write_text(json.dumps(content))
            case ".npz":
                np.savez(tmp_path / name, **content)
            case _:
                save_file(content, tmp_path / name)

    def download(repo_id, filename, **_):
        return str(tmp_path / Path(filename).name)

    monkeypatch.setattr(pretrained_sae_loaders, "hf_hub_download", download)
    sae = Pretrained.find(release, {}).load(2, model).requires_grad_(False)
    centred = expects_centring(sae, model)
    assert centred == (family == "gpt2")
    stream = model.network(torch.tensor([tiny_module.words(24, 0)]), output_hidden_states=True).hidden_states[
        2
    ]
    assert_zeroes_as_sae_lens_does(sae, as_edit(sae, 2, centred), stream[0], centred)
    shutil.rmtree(tmp_path)


@pytest.fixture
def saes(tmp_path):
    perfect_sae(WIDTH, "blocks.1.hook_resid_post").save_model(tmp_path / "saes" / "late")
    perfect_sae(WIDTH, "blocks.1.hook_mlp_out").save_model(tmp_path / "saes" / "mlp")
    return tmp_path / "saes"


def test_a_guard_from_a_folder_holds_the_named_features(tiny, saes, tmp_path):
    flags = "--sae", saes, "--features", "2:70,3", "--features", "2:3,9"
    assert calibrate(tiny.folder, tmp_path, *flags) == 0
    guard = load_guard(tmp_path / "guard")
    entry, edit = guard.manifest.edits[0], guard.edits[0]
    assert (entry.layer, entry.source, sorted(entry.repetition_features)) == (2, "saes/late", [3, 9, 70])
    assert guard.manifest.measurements["saes"]["2"]["explained_variance"] == 1
    induced = edit.offsets[Term.INDUCTION].nonzero()[:, 0]
    assert sorted(entry.feature_ids[unit] for unit in induced) == [3, 9, 70]
    assert edit.decoder[entry.feature_ids.index(70), 70 - WIDTH] == -1


def test_a_bad_fit_is_refused_with_its_figure_until_the_sae_is_mended(tiny, saes, tmp_path):
    def dictionary():
        run = groundwork(tiny.folder, tmp_path / "cache", sae=str(saes))
        return run.dictionary(run.activations(run.write_text(), [2]), 2)

    sae = perfect_sae(WIDTH, "blocks.1.hook_resid_post")
    sae.W_dec.neg_()
    sae.save_model(saes / "late")
    with pytest.raises(UserError, match=r"explains -\d+% of the variance"):
        dictionary()
    sae.W_dec.neg_()
    sae.save_model(saes / "late")
    assert dictionary()["explained_variance"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": [1]}, r"has SAEs for layers \[2\], not 1"),
        ({"sae_ids": {2: "mlp"}}, "reads blocks.1.hook_mlp_out"),
        ({"sae_ids": {2: "early"}}, "has no SAE 'early'"),
        ({"sae": "gpt2-small-res-bj"}, "did you mean gpt2-small-res-jb"),
        ({"features": {2: [128]}}, "features 0 to 127, not 128"),
        ({"features": {2: []}}, "a layer with no feature"),
        ({"features": {9: [1]}}, "layers 1 to 3, not 9"),
    ],
)
def test_bad_settings(tiny, saes, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        run = groundwork(tiny.folder, tmp_path / "cache", **{"sae": str(saes), "prompts": 8} | settings)
        run.find_features(run.dictionary(run.activations(run.write_text(), [2]), 2))


def test_bad_files(tiny, saes, tmp_path):
    model = groundwork(tiny.folder, tmp_path / "cache").model
    perfect_sae(8, "blocks.2.hook_resid_pre").save_model(saes / "late")
    with pytest.raises(UserError, match="has width 8"):
        Pretrained.find(str(saes), {}).load(2, model)
    (saes / "late" / "sae_weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="cannot load the SAE saes/late"):
        Pretrained.find(str(saes), {}).load(2, model)
    (saes / "late" / "cfg.json").write_text("[")
    with pytest.raises(UserError, match="not a sae_lens configuration"):
        Pretrained.find(str(saes), {})
    with pytest.raises(UserError, match=r"holds no cfg\.json"):
        Pretrained.find(str(tmp_path / "cache"), {})
