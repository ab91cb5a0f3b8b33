"""The SQL tables as the newest migration leaves them. A test holds the two equal."""

import sqlalchemy as sa

from segment_service.core.segment import MAX_ID

VERSIONS = ("0001", "0002", "0003", "0004", "0005", "0006", "0007")
VERSION_TABLE = "segment_schema_version"  # users' databases have an alembic_version of their own

metadata = sa.MetaData()


def _exact_text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, "C"), "postgresql")


leaf_alloc = sa.Table(
    "leaf_alloc",
    metadata,
    sa.Column("biz_tag", sa.String(128), primary_key=True),
    sa.Column("max_id", sa.BigInteger, nullable=False, server_default="1"),
    sa.Column("step", sa.Integer, nullable=False),
    sa.Column("description", sa.String(256)),
    sa.Column("update_time", sa.TIMESTAMP, nullable=False, server_default=sa.func.now()),
    sa.Column("delta", sa.Integer, nullable=False, server_default="1"),
    sa.Column("remainder", sa.Integer, nullable=False, server_default="0"),
    sa.Column("ceiling", sa.BigInteger, nullable=False, server_default=str(MAX_ID)),
    sa.Column("min_id", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("disabled", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("state", sa.String(16), nullable=False, server_default="unchecked"),
    sa.Column("masters", sa.Text),
    sa.Column("generation", sa.Integer, nullable=False, server_default="0"),
    sa.Column("term", sa.String(128)),
    sa.Column("fence_ms", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("widest", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("max_step", sa.BigInteger),
    sa.Column("rewind_gap", sa.BigInteger),
    sa.Column("witnessed", sa.Boolean, nullable=False, server_default=sa.false()),
)

segment_record = sa.Table(
    "segment_record",
    metadata,
    sa.Column("name", sa.String(255), primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("revision", sa.String(32), nullable=False, key="version"),
)

segment_claim = sa.Table(
    "segment_claim",
    metadata,
    sa.Column("name", _exact_text(255), primary_key=True),
    sa.Column("entry", sa.Text, nullable=False, key="value"),
)

schema_version = sa.Table(
    VERSION_TABLE, metadata, sa.Column("version_num", sa.String(32), primary_key=True)
)


# The keys of these tables' columns are the fields of the tuples in `stores/series.py`.
segment_series = sa.Table(
    "segment_series",
    metadata,
    sa.Column("series", _exact_text(48), primary_key=True),
    sa.Column("total", sa.BigInteger, nullable=False),
    sa.Column("state_revision", sa.BigInteger, nullable=False, key="revision"),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("unlocked", sa.Boolean, nullable=False, server_default=sa.false()),
)

segment_series_counter = sa.Table(
    "segment_series_counter",
    metadata,
    sa.Column("series", _exact_text(48), primary_key=True),
    sa.Column("period_id", sa.Integer, primary_key=True, key="period"),
    sa.Column("scope", _exact_text(64), primary_key=True),
    sa.Column("numbers_used", sa.BigInteger, nullable=False, key="used"),
)

segment_series_entry = sa.Table(
    "segment_series_entry",
    metadata,
    sa.Column("series", _exact_text(48), primary_key=True),
    sa.Column("scope", _exact_text(64), primary_key=True),
    sa.Column("period_id", sa.Integer, primary_key=True, key="period"),
    sa.Column("n", sa.BigInteger, primary_key=True),
    sa.Column("request_key", _exact_text(255), key="key"),
    sa.Column("part", sa.Integer, nullable=False),
    sa.Column("issue_day", sa.Integer, nullable=False, key="day"),
    sa.Column("has_date", sa.Boolean, nullable=False, key="dated"),
    sa.Column("time_ms", sa.BigInteger, nullable=False),
    sa.Column("void_reason", sa.Text, key="void"),
    sa.Column("digits", sa.Integer, nullable=False, server_default="0"),
    sa.Column("void_ms", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("void_by", sa.Text),
    sa.UniqueConstraint("key", "scope", "series", "part", name="segment_series_entry_key"),
    sa.Index("segment_series_entry_day", "series", "day", "scope"),
)
