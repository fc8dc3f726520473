"""Tiny random-weight models. They speak a few English words, and loop within a few tokens."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from duc_guard.guard.generate import GuardedModel
from duc_guard.guard.identity import fingerprint, identify
from duc_guard.guard.stream import decoder_blocks
from tests.support.guards import random_guard

WORDS = (  # noqa: SIM905
    "apple barn cloud door eagle field grain house iron jar kite lamp moon nest oak pond quilt river stone "
    "tree urn vine wheel yard zinc bread chair drum elm frog gate hill ink jade key leaf mill net owl pear "
    "rope salt tent vase well yarn boat cart dust fern goat horn lake mint nail oven path rain sand town"
).split()
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:{{ message.content or '' }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}{% if enable_thinking %}<think>{% endif %}"
)
LAYERS, WIDTH, LENGTH, VOCABULARY = 3, 64, 1024, 384
_SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "max_position_embeddings": LENGTH,
    "initializer_range": 0.04,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
    "tie_word_embeddings": False,
}
_GROUPED = _SHAPE | {"num_key_value_heads": 2, "head_dim": 32}
FAMILIES = {
    "llama": _GROUPED,
    "qwen2": _GROUPED,
    "qwen3": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": None},
    "gemma2": _GROUPED | {"tie_word_embeddings": True, "query_pre_attn_scalar": 32},
    "gemma3_text": _GROUPED | {"tie_word_embeddings": True, "query_pre_attn_scalar": 32},
    "phi3": _SHAPE | {"original_max_position_embeddings": LENGTH},
    "gpt2": _SHAPE | {"tie_word_embeddings": True},
    "gpt_neox": _SHAPE,
    "qwen3_moe": _GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128},
    "llava": _GROUPED,
}


def make_tokenizer():
    pieces = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *(f"Ġ{word}" for word in WORDS)]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, [], ignore_merges=True))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=CHAT_TEMPLATE
    )
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>", "<image>"])
    tokenizer.add_tokens([f"<spare{index}>" for index in range(VOCABULARY - len(tokenizer))])
    return tokenizer


WORD_TOKENS = range(257, 257 + len(WORDS))


def words(count, seed):
    """A prompt of `count` tokens."""
    drawn = torch.randint(len(WORDS), (count,), generator=torch.Generator().manual_seed(seed))
    return (drawn + WORD_TOKENS.start).tolist()


def make_network(family, seed=0):
    torch.manual_seed(seed)
    if family == "llava":
        vision = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": LAYERS, "image_size": 28}
        config = transformers.LlavaConfig(
            vision_config=transformers.CLIPVisionConfig(**vision, num_attention_heads=2, patch_size=14),
            text_config=transformers.LlamaConfig(**FAMILIES[family]),
            image_token_index=WORD_TOKENS.stop + 4,
        )
        network = transformers.LlavaForConditionalGeneration(config)
    else:
        config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
        network = transformers.AutoModelForCausalLM.from_config(config)
    network.requires_grad_(False).eval()
    for name, weight in network.named_parameters():
        if weight.dim() == 1 and name.endswith("weight"):
            weight += 0.1 * torch.randn_like(weight)  # Gives each model a fingerprint of its own.
    head = network.get_output_embeddings().weight
    head[WORD_TOKENS.start : WORD_TOKENS.stop] *= 2 if FAMILIES[family]["tie_word_embeddings"] else 10
    return network


@dataclass
class Tiny:
    folder: Path
    guard: Path
    network: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerFast

    @classmethod
    def make(cls, family, parent, seed=0):
        network, folder, guard = make_network(family, seed), parent / family, parent / f"{family}-guard"
        network.save_pretrained(folder)
        make_tokenizer().save_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if family == "llava":
            # vLLM knows the vision tower by the names in published checkpoints.
            stored = load_file(folder / "model.safetensors")
            renamed = {
                name.replace("vision_tower.", "vision_tower.vision_model."): stored[name].clone()
                for name in stored
            }
            save_file(renamed, folder / "model.safetensors")
            images = transformers.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=28)
            transformers.LlavaProcessor(images, tokenizer, patch_size=14).save_pretrained(folder)
        found = fingerprint(decoder_blocks(network, LAYERS)[-1], WIDTH)
        identity = identify(family, network.config, tokenizer).model_copy(update={"fingerprint": found})
        random_guard(identity, guard, layers=(1, 3, 2), steering=0.6 if family.startswith("gemma") else 0.1)
        return cls(folder, guard, network, tokenizer)

    @cached_property
    def guarded(self):
        return GuardedModel(self.network, self.tokenizer, self.guard)

    def reference(self, prompt, max_tokens, following=None, **options):
        """transformers' greedy reply, or else `following`, and the log-probability of each token."""
        if following:
            max_tokens = len(following)
            options["prefix_allowed_tokens_fn"] = lambda _, so_far: [following[len(so_far) - len(prompt)]]
        output = self.guarded.generate(
            torch.tensor([prompt]),
            attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
            max_new_tokens=max_tokens,
            do_sample=False,
            return_dict_in_generate=True,
            output_logits=True,
            **options,
        )
        tokens = output.sequences[0, len(prompt) :]
        logprobs = torch.cat(output.logits).log_softmax(-1).gather(1, tokens[:, None])[:, 0]
        return tokens.tolist(), logprobs.tolist()

    def check(self, requests, outputs, tolerance=2e-4):
        """An engine's outputs are what transformers gives for these requests."""
        for request, choices in zip(requests, outputs, strict=True):
            for choice in choices:
                following = choice["tokens"] if request["temperature"] else None
                tokens, logprobs = self.reference(
                    request["prompt"], request["max_tokens"], following, **request["extra_args"]
                )
                assert choice["tokens"] == tokens, request
                torch.testing.assert_close(choice["logprobs"], logprobs, atol=tolerance, rtol=1e-6)
