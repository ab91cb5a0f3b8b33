import re
import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis

from segment_service.core.kinds import KINDS
from segment_service.frontends.http.app import make_app
from segment_service.frontends.http.openapi import document
from segment_service.node.service import Service
from segment_service.settings import Settings
from tests.http.stocked import secret_of, stock
from tests.support.product import ROOT

CODES = '[code.default]\ntag = "demo"\nlength = 10\nkey = "none"\n'
# Names that exist, so that successes are checked as well as refusals.
FUZZING = """
[checks]
enabled = true
# No schema can say that a ceiling is above its counter, or what is an ID.
positive_data_acceptance.enabled = false
[dictionaries]
tags.values = ["demo"]
names.values = ["default"]
codes.values = ["0000000001"]
[parameters]
"path.tag" = { dictionary = "tags", probability = 0.7 }
"path.name" = { dictionary = "names", probability = 0.7 }
"path.code" = { dictionary = "codes", probability = 0.7 }
# "encode" and "decode" can be codes too, so these paths rightly allow GET.
[[operations]]
include-path-regex = "^/code/.*code$"
checks.allow_header_conformance.enabled = false
"""


def described():
    return {
        (method, path)
        for path, item in document(KINDS.values(), True)["paths"].items()
        for method in item
    }


def test_the_document_is_valid_and_has_exactly_the_native_routes(tmp_path):
    schemathesis.openapi.from_dict(document(KINDS.values(), True)).validate()
    routes = make_app(Service(Settings(data_dir=tmp_path))).router.routes()
    served = {(each.method.lower(), each.resource.canonical) for each in routes}
    assert described() == {route for route in served if route[0] != "head"}


def test_the_manual_has_every_route_and_error_code():
    manual = (ROOT / "docs/http.md").read_text()
    for method, path in described():
        assert re.search(rf"`{method.upper()} {re.escape(path)}[`?]", manual)
    for code in document(KINDS.values(), True)["components"]["schemas"]["Problem"]["properties"][
        "code"
    ]["enum"]:
        assert f"| `{code}` |" in manual


@pytest.mark.parametrize(
    ("auth", "phases"),
    [("token", "coverage"), pytest.param("open", "fuzzing", marks=pytest.mark.long)],
)
def test_the_server_does_what_the_document_says(serve, sqlite_url, tmp_path, auth, phases):
    admin = stock(sqlite_url, demo={})
    server = serve(sqlite_url, config=f'auth = "{auth}"\n{CODES}')
    (tmp_path / "schemathesis.toml").write_text(FUZZING)
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {secret_of(admin)}"),
            *("--phases", f"examples,{phases}", "--max-examples", "15", "--seed", "1"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(described()) - 1}" in done.stdout  # all but the document's own route
    assert "Traceback" not in server.log
