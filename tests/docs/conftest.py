import pytest

from tests.docs.terminal import Terminal


@pytest.fixture
def terminal(tmp_path, running):
    return Terminal(tmp_path, running)
