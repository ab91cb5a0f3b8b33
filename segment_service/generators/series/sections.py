"""A `[series.NAME]` section, checked against the series in the store."""

from segment_service.core.series.template import looks_alike
from segment_service.errors import ConfigError
from segment_service.records.series import Definition
from segment_service.settings.series import SeriesSettings


def check_section(name: str, section: SeriesSettings, stored: Definition) -> None:
    """A section may lag behind `series set`, so that servers can restart before it is edited."""
    first, now, ours = stored.created, stored.settings().pin(), section.pin()
    differing = [key for key, value in ours.items() if value not in (first[key], now[key])]
    if stored.any_scope and "per_scope" in differing:
        differing.remove("per_scope")
    can_be_set = ["ledger"] * section.ledger
    if "format" in differing and looks_alike(section.format, now["format"]):
        digits = [SeriesSettings(**each).rules().template.digits for each in (first, ours, now)]
        if digits == sorted(digits):
            differing.remove("format")
        elif digits[1] > digits[2] > 0:
            can_be_set.append("format")
    if differing:
        changes = ", ".join(f"{key} is {now[key]} there and {ours[key]} here" for key in differing)
        hint = "Put the stored settings back: these could repeat a number"
        if set(differing) <= set(can_be_set):
            hint = f"Run `segment-service series set {name}` with these settings"
        raise ConfigError(f"[series.{name}] differs from the store: {changes}", hint=hint)
