"""Starts `segment-service` from a fork server, since its imports cost most of a test's time.

The child is a real process with its own arguments, environment, signals and exit status. Anything
that could act before the imports, such as another launcher or `LD_PRELOAD`, gets a new interpreter.
A forked server differs in one way: its start waits longer for a slow store (see `PATIENT_START`).
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

LAUNCHER = (sys.executable, "-m", "segment_service")
UNGUARDED = (sys.executable, "-P", str(Path(__file__).parents[1] / "faults/unguarded.py"))

_READ_AFTER_IMPORTS = ("SEGMENT_", "PG", "PYTEST_")
_FIRST_ENVIRONMENT = dict(os.environ)
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
_LOCK = threading.Lock()  # an exit status can be read only once, and every start looks for them


def can_fork(command, env) -> bool:
    """Never outside pytest, so that the benchmarks measure a process as users start it."""
    changed = {name for name, _ in (env or {}).items() - _FIRST_ENVIRONMENT.items()}
    return (
        "PYTEST_CURRENT_TEST" in os.environ
        and tuple(command[: len(LAUNCHER)]) in (LAUNCHER, UNGUARDED)
        and all(name.startswith(_READ_AFTER_IMPORTS) for name in changed)
    )


def _run(command, cwd, env, stdout, stderr):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in ((1, stdout), (2, stderr)):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), number)
    _, flag, program, *sys.argv[1:] = command
    (runpy.run_module if flag == "-m" else runpy.run_path)(program, run_name="__main__")


class Forked:
    """The part of `subprocess.Popen` that the tests use. Output is appended to the two paths."""

    def __init__(self, command, stdout, stderr, *, cwd, env):
        self.args = command
        self._child = _CONTEXT.Process(
            target=_run,
            args=(command, cwd, env, stdout, stderr),
            daemon=True,
        )
        with _LOCK:
            self._child.start()
        self.pid = self._child.pid

    def poll(self) -> int | None:
        with _LOCK:
            return self._child.exitcode

    def wait(self, timeout=None) -> int:
        if not wait([self._child.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
