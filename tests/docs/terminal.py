"""A reader at a terminal, who types what a page shows and compares what comes back."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.ports import free_port
from tests.support.process import Process
from tests.support.product import clean_environment


class Serve(Process):
    stop_signal = signal.SIGINT  # Ctrl-C

    def __init__(self, line, env, cwd):
        super().__init__()
        self.line, self.env, self.cwd = line, env, cwd

    def command(self):
        return ["sh", "-c", f"exec {self.line}"]

    def spawn_options(self):
        return {"cwd": self.cwd, "env": self.env}

    def is_ready(self):
        return "listening on" in self.log


class Terminal:
    def __init__(self, folder: Path, running):
        self.folder, self._running, self.server = folder, running, None
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        (folder / ".curlrc").write_text("fail-with-body")
        (folder / "ids.toml").touch()
        self.env = clean_environment(
            {
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "SEGMENT_CONFIG": folder / "ids.toml",
                "SEGMENT_DATA_DIR": folder / "data",
                "SEGMENT_PORT": self.port,
                "CURL_HOME": folder,
                "no_proxy": "localhost",
            }
        )

    def follow(self, guide) -> list[str]:
        """Returns what each line of the `sh` blocks printed. Other languages are the caller's."""
        printed = []
        # No test opens a public port.
        for language, code in guide.at({":8080": f":{self.port}", "0.0.0.0": "127.0.0.1"}).blocks:
            if language == "toml":
                (self.folder / "ids.toml").write_text(code)
            elif language == "python":
                self._save_or_run(code)
            elif language == "console":
                self._compare(code)
            elif language == "sh":
                printed += self.paste(code)
        return printed

    def paste(self, lines: str) -> list[str]:
        return [self.run(line) for line in lines.splitlines() if line]

    def run(self, line: str) -> str:
        # Before these two, the pages say to stop the server.
        if re.match(r"segment-service (serve|move)", line) and self.server and self.server.running:
            assert self.server.stop() == 0
        if line.startswith("segment-service serve"):
            self.server = self._running(Serve(line, self.env, self.folder))
            return self.server.log
        if line.startswith("curl") and not self.server:
            self.run("segment-service serve")
        script = f"set -ae\n{line}\nenv -0 > .env"
        done = subprocess.run(
            ["sh", "-c", script], env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        variables = (self.folder / ".env").read_text().split("\0")[:-1]
        self.env = dict(each.split("=", 1) for each in variables)
        return done.stdout.strip()

    def _save_or_run(self, code):
        named = re.match(r"# (\S+\.py)\n", code)
        (self.folder / (named[1] if named else "example.py")).write_text(code)
        if not named:
            self.run("python example.py")

    def _compare(self, session):
        for step in re.split(r"(?m)^\$ ", session)[1:]:
            line, _, shown = step.partition("\n")
            printed, pattern = self.run(line), ".+".join(map(re.escape, shown.strip().split("...")))
            matches = re.search if line.startswith("segment-service serve") else re.fullmatch
            assert matches(pattern, printed, re.DOTALL), f"{line}\n{printed}"
