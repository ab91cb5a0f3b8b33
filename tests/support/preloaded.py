"""What the fork server of `forked.py` imports, once for all its children."""

import gc
from importlib import import_module

from segment_service.cluster import watch
from tests.support.waiting import PATIENT_START

watch._START_SECONDS = PATIENT_START

# The commands import all but the first of these only when they need them.
for name in (
    "segment_service.cli",
    "segment_service.server.running",
    "segment_service.stores.sqlite",
    *(f"segment_service.stores.{kind}.store" for kind in ("postgresql", "mysql", "redis")),
    *(f"sqlalchemy.dialects.{kind}" for kind in ("sqlite", "postgresql", "mysql")),
    "alembic.script",
    "alembic.op",
    "tests.support.forked",
):
    import_module(name)
gc.freeze()  # or each child's first collection would copy every page
