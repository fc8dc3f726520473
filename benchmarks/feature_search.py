"""The feature search against the paper's loop (speed) and against a repeated exhaustive sweep (recall).

    python benchmarks/feature_search.py [MODEL] [--layer 10] [--width 256] [--screened 48]

Stages are cached with their times, so an interrupted run resumes. A new `--cache` times them again.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from duc_guard.calibration.feature_search import (
    REPLY_TOKENS,
    candidates,
    steered_scores,
    steering_vectors,
    trial_scores,
)
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import load_recipe
from duc_guard.calibration.stages import default_cache
from duc_guard.guard.stream import decoder_blocks, on_stream
from duc_guard.text.intervals import mean, share

SWEEP_REPLIES = 3
TIMED_FEATURES = 4


def papers_loop(run, layer, vectors):
    """Seconds for each feature: one reply at batch 1, from transformers' own `generate` in float32."""
    network = AutoModelForCausalLM.from_pretrained(run.model.name, dtype=torch.float32).to(run.model.device)
    blocks = decoder_blocks(network, len(run.model.blocks))
    prompt, mask = run.model.pad(run.prompts.short[:1])
    seconds = []
    for vector in vectors.to(run.model.device):
        started = time.monotonic()
        with on_stream(blocks, layer, vector.add):
            lengths = {"min_new_tokens": REPLY_TOKENS, "max_new_tokens": REPLY_TOKENS}
            network.generate(prompt, attention_mask=mask, do_sample=True, **lengths)
        seconds.append(time.monotonic() - started)
    return seconds[1:]  # The first warms up.


def search(run, dictionary, vectors, advance):
    """Calibration's search without its controls, which the paper's loop lacks too."""
    model, prompts, recipe = run.model, run.prompts.short, run.recipe
    tested = candidates(model, dictionary, prompts, recipe)
    scores = trial_scores(model, dictionary["edit"].layer, vectors[tested], prompts, recipe, advance)
    return tested.tolist(), tested[scores >= recipe.repeat_threshold].tolist()


def sweep(run, layer, vectors, features, number):
    """The features whose mean score reaches ρ, with that score, with its own prompts and seeds."""
    scores = []
    for reply in range(number * SWEEP_REPLIES, (number + 1) * SWEEP_REPLIES):
        prompts = [run.prompts.short[reply % len(run.prompts.short)]] * len(features)

        def work(_, prompts=prompts, seed=1000 + reply):
            return steered_scores(run.model, layer, vectors[features], prompts, seed)

        scores.append(run.stages.run(f"Sweep {number}, reply {reply % SWEEP_REPLIES + 1}", features, work))
    means = dict(zip(features, torch.stack(scores).mean(0).tolist(), strict=True))
    return {feature: score for feature, score in means.items() if score >= run.recipe.repeat_threshold}


def print_recall(title, truth, found):
    value, low, high, count = share(feature in found for feature in truth)
    print(f"{title}: {value:.0%} ({low:.0%} to {high:.0%}) of {count}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="openai-community/gpt2")
    parser.add_argument("--layer", type=int, default=10)
    parser.add_argument("--width", type=int, default=256, help="of the SAE")
    parser.add_argument("--screened", type=int, default=48, help="features that the search steers in full")
    parser.add_argument("--cache", type=Path, default=default_cache())
    args = parser.parse_args()

    model, layer = LanguageModel.load(args.model), args.layer
    recipe = load_recipe(None, preset="paper", sae_width=args.width, screened_features=args.screened)
    run = Groundwork(model, recipe, PromptSets.choose(model, recipe), args.cache)
    activations = run.activations(run.write_text(), [layer])
    dictionary = run.dictionary(activations, layer)
    activations.discard()
    vectors = steering_vectors(dictionary, recipe.steering_coefficient)
    alive = (dictionary["maximum"] > 0).nonzero()[:, 0].tolist()

    first = sweep(run, layer, vectors, alive, 1)
    both = sweep(run, layer, vectors, list(first), 2)  # No other feature could be in both.
    timed = vectors[alive[: TIMED_FEATURES + 1]]
    loop = mean(run.stages.run("The paper's loop", [], lambda _: papers_loop(run, layer, timed)))
    tested, found = run.stages.run("The search", args.screened, partial(search, run, dictionary, vectors))
    seconds = run.stages.seconds["The search"]

    ratio, low, high = (each * len(alive) / seconds for each in loop[:3])
    print(f"{len(alive)} live features, {torch.get_num_threads()} thread(s)")
    print(f"The paper's loop: {loop.value:.2f} s a feature. The search: {seconds:.1f} s in all")
    print(f"Speed: {ratio:.0f} times ({low:.0f} to {high:.0f})")
    print_recall("The search finds, of what both sweeps find", both, found)
    print_recall("Its screen passes, of those", both, tested)
    print_recall("The search finds, of what the first sweep finds", first, found)
    print_recall("The second sweep finds, of those", first, both)
    print(
        "Second-sweep scores of those missed:", [round(both[each], 2) for each in both if each not in found]
    )


if __name__ == "__main__":
    main()
