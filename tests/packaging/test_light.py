"""`segment-client` on its oldest Python. `python -m tests.packaging.light` tries the rest."""

import sys

import pytest

from segment_service import __version__
from tests.integrations import test_sqlalchemy
from tests.packaging.light import OLD_LIBRARIES, Environment, run, source
from tests.support.product import ROOT


# One test, because the install is slow and xdist would repeat it in each worker.
@pytest.mark.timeout(900)
def test_it_works_beside_old_libraries_and_beside_the_full_package(tmp_path, serve):
    server = serve()
    environment = Environment(tmp_path / "venv", "3.10")
    environment.pip("install", *OLD_LIBRARIES, source("git", tmp_path / "source"))
    assert f"Version: {__version__}\n" in environment.pip("show", "segment-client")
    test_sqlalchemy.run_suite(environment.python, "segment_client", server.url)

    # Only the full package's files matter here, and its own client runs on this Python too.
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    full = ["install", "--no-deps", "--ignore-requires-python", *tmp_path.glob("*.whl")]
    environment.pip(*full)
    assert f"Version: {__version__}\n" in environment.pip("show", "segment-service")
    environment.pip("uninstall", "-y", "segment-service")
    environment.check(server.url)
    environment.pip(*full)
    environment.pip("uninstall", "-y", "segment-client")
    script = f"import segment_service as s; print(s.Client({server.url!r}).ulid().next())"
    assert len(run(environment.python, "-c", script, cwd=tmp_path).strip()) == 26
