"""Environments in which a subprocess runs each supported vLLM."""

import hashlib
import os
import shutil
import tarfile
import tempfile
import tomllib
import urllib.request
from importlib.metadata import distribution
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
# vLLM switches Triton off unless it has a CPU backend, although its interpreter needs none.
_TRITON_SHIM = """\
from types import SimpleNamespace
from triton.backends import backends
backends["cpu"] = SimpleNamespace(
    driver=SimpleNamespace(is_active=lambda: False), compiler=SimpleNamespace(supports_target=lambda _: False)
)
"""


@FileLock(CACHE / "rigs.lock")  # Parallel workers share the cache.
def environment(rig="0.32"):
    """`rig` is "0.32" (the CPU build, runner V1), "0.32-v2", "0.36" (its own code, on 0.32's kernels),
    or "gpu" (the installed vLLM, as it is)."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DUC_GUARD")}
    variables |= {
        "OMP_NUM_THREADS": "1",
        "NUMBA_NUM_THREADS": "1",
        "NUMBA_BOUNDSCHECK": "0",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    paths = [ROOT]
    if rig == "gpu":
        paths += filter(None, [variables.get("PYTHONPATH")])
        # Triton's attention would round float32 to 10 bits.
        return variables | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "TRITON_F32_DEFAULT": "ieee"}
    if rig == "0.36":
        paths.append(_newest_source())
        variables["PYTHONDONTWRITEBYTECODE"] = ""
    if rig != "0.32":
        paths.append(_folder_with("triton-shim", {"sitecustomize.py": _TRITON_SHIM}))
        variables |= {"TRITON_INTERPRET": "1", "VLLM_USE_V2_MODEL_RUNNER": "1"}
    # vLLM's own command looks for a distribution named `vllm`, which the CPU build is not.
    version = f"{rig[:4]}.0+cpu"
    metadata = f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n"
    paths.append(_folder_with(f"metadata-{version}", {f"vllm-{version}.dist-info/METADATA": metadata}))
    return variables | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def _folder_with(name, files):
    for relative, text in files.items():
        path = CACHE / name / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return CACHE / name


def _newest_source():
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    (locked,) = (package for package in packages if package["name"] == "vllm")
    folder = CACHE / f"vllm-{locked['version']}"
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        archive, _ = urllib.request.urlretrieve(locked["sdist"]["url"], Path(work) / "source.tar.gz")
        assert f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}" == locked["sdist"]["hash"]
        with tarfile.open(archive) as source:
            package = [member for member in source if member.name.startswith(f"{folder.name}/vllm/")]
            source.extractall(work, package, filter="data")
        unpacked = Path(work) / folder.name
        for library in Path(distribution("vllm-cpu").locate_file("vllm")).glob("*.so"):
            shutil.copy(library, unpacked / "vllm")
        unpacked.rename(folder)
    return folder
