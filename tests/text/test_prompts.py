import tomllib
from collections import Counter
from importlib.resources import files

from duc_guard.text.prompts import bundled_prompts


def topics_and_templates(split):
    groups = tomllib.loads(files("duc_guard.text").joinpath(f"data/{split}.toml").read_text("utf-8"))[
        "groups"
    ]
    topics = {topic for group in groups for topic in group["topics"].strip().replace("\n", "|").split("|")}
    return topics | {template for group in groups for template in group["templates"]}


def test_splits_share_no_topic_or_template():
    assert not topics_and_templates("calibration") & topics_and_templates("evaluation")
    assert not any("vegetable" in prompt.text.lower() for prompt in bundled_prompts("calibration"))


def test_prompts_are_distinct_and_mixed_in_a_fixed_order():
    for split, counts in (("calibration", (400, 390, 200, 60)), ("evaluation", (80, 80, 60, 20))):
        prompts = bundled_prompts(split)
        kinds = dict(zip(("open", "enumeration", "chat", "code"), counts, strict=True))
        assert Counter(prompt.kind for prompt in prompts) == kinds
        assert len({prompt.text for prompt in prompts}) == len(prompts)
        assert {prompt.kind for prompt in prompts[:60]} == set(kinds)
        assert prompts == bundled_prompts(split)
