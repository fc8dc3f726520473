"""What a guarded worker adds to vLLM's."""

from typing import Any

from duc_guard.guard.edit import Edit
from duc_guard.guard.stream import decoder_blocks
from duc_guard.serving.served import load_served
from duc_guard.serving.worker import runner_v1, runner_v2
from duc_guard.serving.worker.driver import Driver
from duc_guard.serving.worker.editors import Editor, KernelEditor, SparseEditor, TracedEditor


class Guarding:
    vllm_config: Any
    model_runner: Any
    device: Any

    def load_model(self, **options: Any) -> None:
        super().load_model(**options)  # type: ignore[misc]
        config, runner = self.vllm_config, self.model_runner
        served = load_served(config)
        guard = served.guard
        editor = self.editor_for(guard.edits)(config.scheduler_config.max_num_batched_tokens, self.device)
        if guard.edits:
            blocks = decoder_blocks(runner.get_model(), guard.manifest.model.layers)
            editor.attach(blocks, guard.edits, config.model_config.dtype)
        self._driver = Driver(
            served, editor, config.scheduler_config.max_num_seqs, config.num_speculative_tokens
        )
        (runner_v2 if hasattr(runner, "model_state") else runner_v1).attach(runner, self._driver)

    def editor_for(self, edits: list[Edit]) -> type[Editor]:
        """On a CPU, work can be skipped after a look at a tensor. On a GPU, that look would stall."""
        if self.device.type == "cpu":
            return SparseEditor
        return KernelEditor if all(edit.is_plain for edit in edits) else TracedEditor

    def execute_model(self, *args: Any, **kwargs: Any) -> Any:
        output = super().execute_model(*args, **kwargs)  # type: ignore[misc]
        self._driver.after_forward()
        return output
