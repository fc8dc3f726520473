"""Trains a small BatchTopK SAE with sae_lens. It is saved as JumpReLU, which can be cut down exactly."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from typing import Any

import torch
from torch import Tensor

from duc_guard.calibration.activations import Activations
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.stages import Advance

BATCH = 512
LEARNING_RATE = 2e-3


def train_sae(
    model: LanguageModel, activations: Activations, layer: int, recipe: Recipe, advance: Advance
) -> Any:
    from sae_lens import SAE, BatchTopKTrainingSAE, BatchTopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    # Standardised, a few huge dimensions cannot take all the features.
    sample = next(activations.batches(layer, 8192, recipe.seed))
    mean, scale = sample.mean(0), sample.std(0).clamp(min=1e-6)

    def batches() -> Iterator[Tensor]:
        for batch in activations.batches(layer, BATCH, recipe.seed):
            advance(BATCH)
            yield (batch - mean) / scale

    torch.manual_seed(recipe.seed)
    steps, device = recipe.sae_samples // BATCH, str(model.device)
    sae = BatchTopKTrainingSAE(
        BatchTopKTrainingSAEConfig(
            d_in=model.identity.width,
            d_sae=recipe.sae_width,
            k=min(recipe.sae_active, recipe.sae_width // 4),
            topk_threshold_lr=min(max(0.01, 16 / steps), 1.0),
            device=device,
        )
    )
    settings = SAETrainerConfig(
        total_training_samples=recipe.sae_samples,
        train_batch_size_samples=BATCH,
        lr=LEARNING_RATE,
        lr_end=LEARNING_RATE / 10,
        lr_warm_up_steps=steps // 20,
        lr_decay_steps=steps // 4,
        device=device,
        autocast=model.network.dtype == torch.bfloat16,
    )
    with (
        redirect_stderr(io.StringIO()),
        tempfile.TemporaryDirectory() as folder,
    ):  # It draws a bar of its own.
        SAETrainer(settings, sae, batches()).fit().save_inference_model(folder)
        trained = SAE.load_from_disk(folder, device=device)
    with torch.no_grad():
        trained.W_enc /= scale[:, None]
        trained.W_dec *= scale
        trained.b_dec.mul_(scale).add_(mean)
        trained.fold_W_dec_norm()
    return trained
