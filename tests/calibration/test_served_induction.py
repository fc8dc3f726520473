"""GPT-2, a guard made with `--sae`, and the real server."""

from statistics import fmean

import pytest
import torch

from duc_guard.calibration.learners import with_term
from duc_guard.calibration.sae_training import train_sae
from duc_guard.calibration.saes import survey
from duc_guard.guard.edit import Term
from duc_guard.guard.folder import Guard, load_guard, save_guard
from duc_guard.guard.manifest import Mix
from duc_guard.text.intervals import mean
from duc_guard.text.prompts import bundled_prompts
from duc_guard.text.repeats import repeat_score
from tests.support import servers
from tests.support.calibrations import calibrate, groundwork

MODEL, LAYER = "openai-community/gpt2", 10
SETTINGS = {"prompts": 48, "sae_width": 512, "sae_active": 32, "sae_samples": 40_000, "screened_features": 16}
CONTROLS = {"deactivate": Term.FEATURES, "steer": Term.STEERING, "probe": Term.PROBE}


def with_controls(guard, dictionary):
    """The guard's `induce`, and in three other modes as many random common features at the same strength."""
    (entry,), (edit,) = guard.manifest.edits, guard.edits
    induction = guard.manifest.measurements["induction"]
    chances = (dictionary["maximum"] > 0).float().index_fill(0, torch.tensor(entry.repetition_features), 0)
    offsets = torch.zeros_like(dictionary["edit"].offsets)
    offsets[Term.INDUCTION, entry.feature_ids] = edit.offsets[Term.INDUCTION]
    whole, modes = dictionary["edit"].with_tensors(offsets=offsets), dict(guard.manifest.modes)
    generator = torch.Generator().manual_seed(0)
    for mode, term in CONTROLS.items():
        drawn = torch.multinomial(chances, len(induction["features"]), generator=generator)
        amounts = torch.zeros_like(chances).index_fill(0, drawn, induction["coefficient"])
        whole = with_term(whole, term, offsets=amounts * dictionary["maximum"])
        modes[mode] = Mix(**{term.name.lower(): 1}, gated=False)
    entries = [entry.model_copy(update={"feature_ids": list(range(len(chances)))})]
    return Guard(guard.manifest.model_copy(update={"modes": modes, "edits": entries}), [whole])


@pytest.mark.slow
def test_induce_repeats_and_common_features_do_not(tmp_path):
    run = groundwork(MODEL, tmp_path / "cache", dtype=None, **SETTINGS)
    activations = run.activations(run.write_text(), [LAYER])
    sae = train_sae(run.model, activations, LAYER, run.recipe, lambda _: None)
    sae.cfg.metadata.hook_name = f"blocks.{LAYER}.hook_resid_pre"
    sae.save_model(tmp_path / "sae")
    assert calibrate(MODEL, tmp_path, "--preset", "paper", "--sae", tmp_path / "sae", **SETTINGS) == 0
    guard = with_controls(load_guard(tmp_path / "guard"), survey(sae, LAYER, "", activations))
    save_guard(guard, tmp_path / "served")

    prompts = [prompt.text for prompt in bundled_prompts("evaluation")][:24]
    flags = "--guard", tmp_path / "served", "--allow-induce", "--enforce-eager", *servers.SMALL
    with servers.serving(MODEL, *flags, log=tmp_path / "log") as server:

        def scores(mode):
            body = {"vllm_xargs": {"duc_guard": mode}}
            choices = server.client.completions.create(
                model=MODEL, prompt=prompts, max_tokens=50, temperature=1, extra_body=body
            ).choices
            return [repeat_score(choice.text) for choice in choices]

        plain, induced = scores("off"), scores("induce")
        common = [score for mode in CONTROLS for score in scores(mode)]
    print(f"off {mean(plain)}\ninduce {mean(induced)}\ncommon {mean(common)}")
    assert fmean(induced) - fmean(plain) >= 0.35
    assert fmean(common) - fmean(plain) < 0.1
