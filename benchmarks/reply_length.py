"""The cost of the gate for one step, as replies grow to 32,000 tokens.

python -m benchmarks.reply_length
"""

import random
import time

import numpy as np
import torch

from duc_guard.guard.controller import Controller
from duc_guard.guard.manifest import Mix
from duc_guard.guard.vocabulary import BITS, TOKEN, Vocabulary
from duc_guard.text.intervals import mean

LENGTHS, BATCH, STEPS = (256, 2_500, 8_000, 32_000), 8, 200


def word_vocabulary(size):
    table = np.zeros(size + 1, TOKEN)
    table["kinds"], table["shape"] = BITS.letter | BITS.word, np.arange(size + 1)
    return Vocabulary(table, None)


def main():
    torch.set_num_threads(1)
    rng = random.Random(0)
    slots = torch.arange(BATCH)
    controllers = {length: Controller(word_vocabulary(50_000), BATCH) for length in LENGTHS}
    for length, controller in controllers.items():
        for slot in range(BATCH):
            controller.admit(slot, Mix(backstop=1), [], rng.choices(range(50_000), k=length))
    controller.decide(slots, -1 - slots, slots)  # Compiles it.
    times = {length: [] for length in LENGTHS}
    for step in range(STEPS):
        tokens = torch.randint(50_000, (BATCH,))
        for length in rng.sample(LENGTHS, len(LENGTHS)):
            controller, index = controllers[length], length + step
            started = time.thread_time()
            controller.decide(slots, torch.full_like(slots, index), tokens)
            times[length].append(time.thread_time() - started)
    for length in LENGTHS:
        value, low, high = np.exp(mean(np.log(np.divide(times[length], times[LENGTHS[1]])))[:3])
        print(f"{length:>6} tokens: {value:.2f} ({low:.2f}-{high:.2f}) of the cost at {LENGTHS[1]}")


if __name__ == "__main__":
    main()
