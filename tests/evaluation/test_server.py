import json

from duc_guard.cli.main import main
from tests.support.servers import API_KEY, SMALL, serving
from tests.support.tiny import words


def test_the_server_gives_the_replies_that_transformers_does(tiny, tmp_path, monkeypatch, capsys):
    prompts = tmp_path / "prompts.txt"
    prompts.write_text("\n".join(tiny.tokenizer.decode(words(8, seed)) for seed in range(4)))

    def run(out, *arguments):
        common = (
            f"--completions {prompts} --tokens 96 --tasks 0 --temperatures 0 --long-prompts 0 "
            f"--fluency-replies 0 --escape-replies 0 --out {tmp_path / out} --dtype float32 "
            "--conditions on deactivate gated_dry lz --strengths lz=0.15"
        )
        return main(["eval", *map(str, arguments), *common.split()])

    def replies(out):
        return [json.loads(line) for line in (tmp_path / out / "replies.jsonl").read_text().splitlines()]

    guard = "--guard", tiny.guard
    flags = *guard, *SMALL, "--dtype", "float32", "--enforce-eager", "--api-key", API_KEY
    with serving(tiny.folder, *flags, log=tmp_path / "log") as server:
        assert run("refused", "--server", server.url, *guard) == 2
        assert "VLLM_API_KEY" in capsys.readouterr().err
        monkeypatch.setenv("VLLM_API_KEY", API_KEY)
        assert run("refused", "--server", server.url) == 2
        assert "name it with --guard" in capsys.readouterr().err
        assert run("alone", "--server", f"{server.url}/v1/", *guard) == 0
        assert "need MODEL: gated_dry, lz" in capsys.readouterr().out
        assert run("both", tiny.folder, "--server", server.url, *guard) == 0
    assert run("local", tiny.folder, *guard) == 0

    local = replies("local")
    assert replies("both") == local
    assert replies("alone") == [reply for reply in local if reply["condition"] in ("off", "on", "deactivate")]
    assert any(reply["measures"].get("gate_opens") for reply in local)
