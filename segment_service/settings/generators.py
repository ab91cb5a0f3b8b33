"""The `[snowflake.NAME]` and `[code.NAME]` sections."""

from segment_service.settings.section import Section


class SnowflakeSettings(Section):
    layout: str = "standard"


class CodeSettings(Section):
    tag: str
