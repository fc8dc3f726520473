"""Starts real servers on the loopback interface."""

import socket
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import Popen

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import process_group
from tests.support.rigs import environment

PATIENCE = 900
GUARDED = (sys.executable, "-m", "duc_guard", "serve")
PLAIN = (sys.executable, "-m", "vllm.entrypoints.cli.main", "serve")
SMALL = ("--kv-cache-memory-bytes", str(2**28), "--max-num-seqs", "64", "--max-num-batched-tokens", "512")
API_KEY = "test-key"


@dataclass
class Server:
    url: str
    process: Popen
    log: Path

    @cached_property
    def http(self):
        return httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=PATIENCE
        )

    @cached_property
    def client(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=API_KEY, max_retries=0)

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        found = [one for one in self.samples() if one.name == name and labels.items() <= one.labels.items()]
        assert found, f"no {name} with {labels}"
        return sum(sample.value for sample in found)


@contextmanager
def serving(model, *flags, log, command=GUARDED, rig="0.32", variables=None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*command, str(model), *map(str, flags), "--host", "127.0.0.1", "--port", str(port)]
    with process_group(command, log, environment(rig) | (variables or {})) as process:
        server = Server(f"http://127.0.0.1:{port}", process, log)
        deadline = time.monotonic() + PATIENCE
        while not _is_up(server):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-6000:]
            time.sleep(0.3)
        yield server


def _is_up(server):
    with suppress(httpx.TransportError):
        return server.http.get("/health").is_success
    return False
