import pytest
from click.testing import CliRunner

from segment_service.cli import cli as group
from tests.support.sql import sql


@pytest.fixture
def command(tmp_path):
    """Runs a command in this process, which is quick. Its errors are raised as they are."""

    def run(*words, stores):
        flags = [word for url in stores for word in ("--store", url)]
        arguments = [*map(str, words), *flags, "--data-dir", str(tmp_path / "data")]
        result = CliRunner().invoke(group, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture(params=["mariadb", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def contents():
    """Every table of these databases, with its rows."""

    def read(*urls):
        found = {}
        for url in urls:
            schema = "current_schema()" if url.startswith("postgres") else "DATABASE()"
            tables = f"SELECT table_name FROM information_schema.tables WHERE table_schema={schema}"
            for (table,) in sql(url, tables):
                found[url, table] = sorted(sql(url, f"SELECT * FROM {table}"), key=repr)
        return found

    return read
