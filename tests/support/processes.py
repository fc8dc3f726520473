"""Child processes that leave nothing behind."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def process_group(command, log, environment, **options):
    with log.open("ab") as file:
        options = {"stdout": file, "stderr": file} | options
        process = subprocess.Popen(command, env=environment, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
