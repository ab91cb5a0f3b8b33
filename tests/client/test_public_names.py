"""What `import segment_service` offers, costs and promises to a type checker."""

import re

import segment_service
from tests.client.running import PROGRAMS, python
from tests.support.product import ROOT


def test_the_exports_are_the_documented_ones():
    page = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in segment_service.__all__ if not re.search(rf"`{name}\b", page)] == []
    assert all(hasattr(segment_service, name) for name in segment_service.__all__)


def test_a_client_of_servers_loads_neither_the_server_nor_its_libraries(urls):
    script = """if True:
        import sys, segment_service
        segment_service.Client(sys.argv[1], timeout=60).segment("order").next()
        print(*sys.modules)
    """
    loaded = set(python("-c", script, urls[0]).split())
    assert "segment_service.client.leasing" in loaded
    heavy = {
        "sqlalchemy",
        "pydantic",
        "aiohttp",
        "segment_service.node.service",
        "segment_service.frontends.http",
    }
    assert not loaded & heavy


def test_the_public_types_hold_under_mypy(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]")
    flags = ["--strict", "--follow-imports=silent", "--config-file", tmp_path / "mypy.ini"]
    flags += ["--cache-dir", tmp_path]
    assert "Success" in python("-m", "mypy", *flags, PROGRAMS / "typed.py", cwd=ROOT)
