import os
import sys

import pytest

from segment_service.cli import main
from tests.support.product import Result


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, which is ten times quicker than `cli`."""
    for name in [name for name in os.environ if name.startswith("SEGMENT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SEGMENT_DATA_DIR", str(tmp_path / "data"))

    def run(*arguments, stores=(), status=0):
        flags = [word for url in stores for word in ("--store", url)]
        monkeypatch.setattr(sys, "argv", ["segment-service", *map(str, arguments), *flags])
        capsys.readouterr()
        try:
            main()
            result = Result(0, *capsys.readouterr())
        except SystemExit as stop:
            result = Result(stop.code, *capsys.readouterr())
        assert result.returncode == status, result.output
        if status and arguments[0] != "doctor":
            assert 1 <= len(result.stderr.splitlines()) <= 2, result.stderr
        return result

    return run
