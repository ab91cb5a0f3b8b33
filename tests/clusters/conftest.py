import pytest


@pytest.fixture
def witness(request, new_store):
    """A witness's URL if the test's parameter is true, and otherwise None."""
    return new_store("postgres") if request.param else None
