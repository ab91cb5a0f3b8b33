"""Take the tables' schema off the path of the functions that run with their owner's rights.

Before PostgreSQL 15, anyone may create a function in `public`. One that fits a call better than the
built-in one would run in its place, as the owner.
"""

import re

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# The last two exist only where TinyID's tables were adopted.
FUNCTIONS = """
SELECT proname, pronamespace::regnamespace::text, prorettype::regtype::text, prosrc FROM pg_proc
WHERE prosecdef AND pg_function_is_visible(oid) AND pronargs = 0
AND proname IN ('segment_identity', 'segment_service_update', 'segment_service_insert')
"""


def upgrade() -> None:
    bind = op.get_bind()
    if bind.dialect.name != "postgresql":
        return
    for name, schema, returns, source in bind.execute(sa.text(FUNCTIONS)).all():
        table = f"{schema}.leaf_alloc"
        if name == "segment_identity":  # it names the table in a string
            table = table.replace("'", "''")
        source = table.join(re.split(r"(?<!\.)\bleaf_alloc\b", source))
        bind.exec_driver_sql(
            f"CREATE OR REPLACE FUNCTION {schema}.{name}() RETURNS {returns} LANGUAGE plpgsql "
            f"SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $${source}$$"
        )
