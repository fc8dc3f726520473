"""A real Prometheus with the project's rules."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.deploy.queries import RULES
from tests.deploy.tools import ToolError, tool


@dataclass
class Prometheus:
    url: str

    def _get(self, path, **params):
        reply = httpx.get(f"{self.url}/api/v1/{path}", params=params, trust_env=False)
        if reply.is_error:
            raise ToolError(reply.text)
        return reply.json()["data"]

    def query(self, expr):
        """The (labels, value) pairs of an instant query."""
        return [(row["metric"], float(row["value"][1])) for row in self._get("query", query=expr)["result"]]

    def wait_for(self, expr, timeout=60):
        """The first result that is not empty."""
        deadline, problem = time.monotonic() + timeout, "no result"
        while time.monotonic() < deadline:
            try:
                if result := self.query(expr):
                    return result
            except (httpx.TransportError, ToolError) as error:  # Prometheus may still be starting.
                problem = error
            time.sleep(0.2)
        raise TimeoutError(f"{expr}: {problem}")

    def rules(self):
        """Each rule's report by name: its "health" and, for an alert, its "state"."""
        return {rule["name"]: rule for group in self._get("rules")["groups"] for rule in group["rules"]}


@contextmanager
def prometheus(port, job="duc-guard"):
    """Scrapes 127.0.0.1:port and evaluates the rules every second.

    Yields after the first scrape, so that rate() sees all traffic sent from then on.
    """
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}],
    }
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yml").write_text(json.dumps(config))
        flags = ["--config.file=config.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        with subprocess.Popen([tool("prometheus"), *flags, "--log.level=warn"], cwd=folder) as process:
            try:
                server = Prometheus(f"http://{address}")
                server.wait_for("up == 1")
                yield server
            finally:
                process.kill()
