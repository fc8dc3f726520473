import re

import pytest
import torch

from duc_guard.calibration.meanings import describe, promoted_tokens
from duc_guard.guard.folder import REPORT
from tests.support.browser import rendered
from tests.support.calibrations import calibrate, groundwork, perfect_sae
from tests.support.tiny import WIDTH, WORD_TOKENS

CANARY = "zqxcanary"
MARKUP = "<script>document.title = 'ran'</script><img src=x>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


def calibrate_on_own_prompts(tiny, folder, *flags):
    prompts = folder / "prompts.txt"
    prompts.write_text("".join(f"{MARKUP} {CANARY} {number} apple barn\n" for number in range(20)))
    assert calibrate(tiny.folder, folder, "--preset", "paper", "--prompts", prompts, *flags) == 0
    return folder / "guard"


def test_no_prompt_of_the_user_enters_the_folder(tiny, folder):
    guard = calibrate_on_own_prompts(tiny, folder)
    assert len(list(guard.iterdir())) == 3
    assert not any(CANARY.encode() in file.read_bytes() for file in guard.iterdir())
    page = (guard / REPORT).read_text()
    assert "come from bundled prompts" in page and 'class="reply"' in page


def test_quoted_prompts_stay_text_in_a_browser(tiny, folder, monkeypatch):
    # Only prompts that loop are quoted, and which of a random model's do depends on the CPU's rounding.
    monkeypatch.setattr("duc_guard.calibration.report.ends_in_loop", lambda _: True)
    page = rendered(calibrate_on_own_prompts(tiny, folder, "--quote-prompts") / REPORT, folder / "profile")
    assert CANARY in page and "&lt;script&gt;" in page
    assert "<script" not in page and "<title>Guard for" in page
    sources = re.findall(r'<img src="([^"]*)"', page)
    assert len(sources) == 3 and all(source.startswith("data:image/png") for source in sources)
    headings = set(re.findall("<h2>(.*)</h2>", page))
    assert {"Benefit and harm", "Before and after", "Layers", "SAE quality", "Features"} <= headings


def test_a_tokens_own_unembedding_promotes_it(tiny, tmp_path):
    model = groundwork(tiny.folder, tmp_path).model
    tokens = list(WORD_TOKENS[:5])
    promoted = promoted_tokens(model, model.network.get_output_embeddings().weight[tokens])
    assert [row[0] for row in promoted] == [model.decode([token]) for token in tokens]


def test_the_top_context_is_where_the_feature_is_largest(tiny, tmp_path):
    perfect_sae(WIDTH, "blocks.2.hook_resid_pre", neuronpedia_id="tiny/2-res").save_model(tmp_path / "sae")
    run = groundwork(tiny.folder, tmp_path, sae=str(tmp_path / "sae"))
    samples = run.write_text()
    dictionary = run.dictionary(run.activations(samples, [2]), 2)
    (meaning,) = describe(run, [dictionary], [[5]], samples)

    peaks = []
    for sample in samples:
        output = tiny.network(torch.tensor([sample["prompt"] + sample["reply"]]), output_hidden_states=True)
        value, at = output.hidden_states[2][0, len(sample["prompt"]) :, 5].max(0)
        peaks.append((float(value), run.model.decode([sample["reply"][at]])))
    value, token = max(peaks)
    assert meaning["contexts"][0]["activation"] == pytest.approx(value, rel=0.01)
    assert meaning["contexts"][0]["token"] == token
    assert meaning["link"] == "https://www.neuronpedia.org/tiny/2-res/5"
