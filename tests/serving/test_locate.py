import hashlib
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from duc_guard.errors import UserError
from duc_guard.guard import locate
from duc_guard.guard.identity import identify
from tests.support.tiny import make_network

COMMIT = "c0ffee" + "0" * 34


def identity_of(folder, tiny):
    return identify(str(folder), tiny.network.config, tiny.tokenizer)


@pytest.fixture
def bundled(tiny, tiny_models, tmp_path, monkeypatch):
    for name, model in (("a", tiny_models("gpt2")), ("b", tiny)):
        shutil.copytree(model.guard, tmp_path / "bundled" / name)
    monkeypatch.setattr(locate, "BUNDLED", tmp_path / "bundled")
    return tmp_path / "bundled" / "b"


def test_a_sharded_half_precision_copy_gets_the_bundled_guard(tiny, bundled, tmp_path):
    make_network("llama").bfloat16().save_pretrained(tmp_path / "copy", max_shard_size="50KB")
    assert len(list((tmp_path / "copy").glob("*.safetensors"))) > 1
    assert locate.find_guard("auto", identity_of(tmp_path / "copy", tiny))[1] == bundled


def test_a_model_of_the_same_shape_with_other_weights(tiny, bundled, tmp_path):
    make_network("llama", seed=1).save_pretrained(tmp_path / "other")
    other = identity_of(tmp_path / "other", tiny)
    guard, folder = locate.find_guard("auto", other)
    assert (guard.edits, folder) == ([], None)
    with pytest.raises(UserError, match="its weights differ"):
        locate.find_guard(str(tiny.guard), other)
    assert locate.find_guard(str(tiny.guard), other, quantised=True)[0].edits


def test_unreadable_weights_pass_with_a_warning(tiny, tmp_path, caplog):
    assert locate.find_guard(str(tiny.guard), identity_of(tmp_path, tiny))[0].edits
    assert "cannot confirm" in caplog.text


@pytest.mark.parametrize("source", ["missing", "./missing", "/no/such", "guards/missing"])
def test_a_missing_folder_is_not_looked_for_on_the_hub(source, tmp_path, monkeypatch):
    (tmp_path / "guards").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="no such folder"):
        locate.guard_folder(source)


def test_a_guard_comes_from_a_hub_repository(tiny, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            place, _, name = self.path.rpartition("/")
            found = place in (f"/org/guard/resolve/{revision}" for revision in ("v1", COMMIT))
            content = (tiny.guard / name).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            for header in (
                ("X-Repo-Commit", COMMIT),
                ("ETag", hashlib.sha256(content).hexdigest()),
                ("Content-Length", len(content)),
            ):
                self.send_header(*header)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    script = (
        "from duc_guard.guard.locate import *; print(load_guard(guard_folder('org/guard@v1')).digest);"
        "guard_folder('org/absent')"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        variables |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
        run = subprocess.run(
            [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
        )
        hub.shutdown()
    assert run.stdout.strip() == tiny.guarded.guard.digest, run.stderr
    assert "UserError: the guard org/absent is neither a folder nor" in run.stderr
