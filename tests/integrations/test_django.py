"""Runs programs/django_suite.py, which holds the cases."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mariadb import MySQL
from tests.support.product import clean_environment
from tests.support.urls import with_database

SUITE = Path(__file__).parent / "programs" / "django_suite.py"


def run_suite(python, package, *database):
    command = [python, SUITE, package, *database]
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert done.returncode == 0, done.stdout + done.stderr
    cases = SUITE.read_text().count("def test_")
    assert f"Ran {cases} tests" in done.stderr


def test_the_field_behaves_as_a_big_auto_field_on_sqlite():
    run_suite(sys.executable, "segment_service")


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_the_field_behaves_as_a_big_auto_field_on_a_server(admin_url, kind):
    run_suite(sys.executable, "segment_service", with_database(admin_url(kind), "field"))


def test_the_field_behaves_as_a_big_auto_field_on_oracles_mysql(running):
    run_suite(sys.executable, "segment_service", with_database(running(MySQL()).admin_url, "field"))
