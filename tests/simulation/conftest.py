import gc
import warnings

import pytest


@pytest.fixture(autouse=True)
def _collect_the_runs():
    """A killed process leaves coroutines that never ran. Their warnings must not reach others."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        gc.freeze()
        gc.disable()
        yield
        gc.collect()
        gc.enable()
        gc.unfreeze()
