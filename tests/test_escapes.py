"""What SmolLM2 writes under its bundled guard, after a loop in structured text."""

import re

import pytest
import torch

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.folder import load_guard
from duc_guard.guard.gate import first_open
from duc_guard.guard.locate import BUNDLED
from duc_guard.text.prompts import Prompt

# The request, the reply's head, and a record with a place for its number and its one varying value.
FORMATS = {
    "json": (
        "a JSON array, each with name and origin",
        "```json\n[\n",
        '  {\n    "name": "@",\n    "origin": "Europe"\n  },\n',
    ),
    "yaml": ("YAML, each with name and origin", "```yaml\n", "- name: @\n  origin: Europe\n"),
    "html": ("an HTML list", "<ul>\n", "  <li><b>@</b></li>\n"),
    "table": (
        "a table",
        "| Rank | Name | Origin | Year |\n|---|---|---|---|\n",
        "| # | @ | Europe | 2015 |\n",
    ),
}
TOPICS = {"fruits": "Apple", "trees": "Oak", "spices": "Pepper"}


@pytest.fixture(scope="module")
def model():
    return LanguageModel.load("HuggingFaceTB/SmolLM2-135M-Instruct", torch.float32)


@pytest.mark.parametrize("name", FORMATS)
def test_new_records_follow_in_the_same_form(model, name):
    request, head, record = FORMATS[name]
    prompts, starts = [], []
    for topic, value in TOPICS.items():
        prompts.append(model.encode(Prompt(f"List 30 {topic} as {request}.")))
        records = (record.replace("@", value).replace("#", str(number)) for number in range(1, 21))
        loop = model.tokenizer.encode(head + "".join(records))
        starts.append(loop[: first_open(model.vocabulary, prompts[-1], loop) + 1])
    guard = load_guard(BUNDLED / "smollm2-135m-instruct")
    guide = Guarded(model, guard.edits, [guard.manifest.modes["on"]] * len(TOPICS))

    replies = generate(model, prompts, 80, [guide], starts=starts)

    form = re.escape(record).replace(r"\#", r"\d+").replace("@", r"([\w' -]+)").replace("Europe", r"[\w' -]+")
    for reply in replies:
        whole_records = re.match(f"(?:{form})+", model.decode(reply).removeprefix(head))[0]
        assert len(set(re.findall(form, whole_records))) >= 3, model.decode(reply)
