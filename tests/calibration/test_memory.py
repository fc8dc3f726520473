import torch
from torch.utils._python_dispatch import TorchDispatchMode

from duc_guard.calibration.activations import CHUNK
from tests.support.calibrations import groundwork
from tests.support.tiny import words


class LargestTensor(TorchDispatchMode):
    bytes = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.bytes = max(self.bytes, result.nbytes)
        return result


def test_no_tensor_of_an_sae_stage_grows_with_the_corpus(tiny, tmp_path):
    largest = []
    for replies in (CHUNK // 64, 8 * CHUNK // 64):
        run = groundwork(tiny.folder, tmp_path / str(replies), sae_samples=1024)
        samples = [{"prompt": [257], "reply": words(64, seed), "opened": None} for seed in range(replies)]
        with LargestTensor() as watch:
            run.dictionary(run.activations(samples, [1]), 1)
        largest.append(watch.bytes)
    assert largest[0] == largest[1]
