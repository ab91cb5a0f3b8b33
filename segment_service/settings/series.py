"""The `[series.NAME]` sections."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, field_validator, model_validator

from segment_service.core.series.rules import Rules
from segment_service.core.series.template import MAX_DIGITS

from .generators import _check_names
from .section import Section

LIMITS = ("max_length", "keep_days", "last")  # they only refuse numbers, so they may change


class SeriesSettings(Section):
    format: str = Field(min_length=1, max_length=128)
    reset: Literal["never", "day", "week", "month", "year"] = "never"
    timezone: str = "UTC"
    year_starts: int = Field(1, ge=1, le=12)
    start: int = Field(1, ge=0, lt=10**MAX_DIGITS)
    max_length: int | None = Field(None, ge=1, le=255)
    check: Literal["luhn", "mod97", "gs1", "rf"] | None = None
    ledger: bool = False
    keep_days: int | None = Field(None, ge=1, le=36_500)
    per_scope: bool = False
    last: int | None = Field(None, ge=0, lt=10**MAX_DIGITS)

    @field_validator("reset", "check", mode="before")
    @classmethod
    def _in_any_case(cls, word: object) -> object:
        return word.lower() if isinstance(word, str) else word

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            if name == "localtime":  # servers would disagree about it
                raise ValueError
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"{name[:64]!r} is not a time zone: use an IANA name, such as Asia/Shanghai"
            ) from None
        return name

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        self.rules()
        return self

    def rules(self, **more: Any) -> Rules:
        return Rules(zone=ZoneInfo(self.timezone), **self.model_dump(exclude={"timezone"}) | more)

    def pin(self) -> dict[str, Any]:
        """The settings that decide which text a count gets."""
        return self.model_dump(exclude=set(LIMITS))

    def limits(self, *, only_given: bool = False) -> dict[str, Any]:
        return self.model_dump(include=set(LIMITS), exclude_none=only_given)


NamedSeries = Annotated[dict[str, SeriesSettings], AfterValidator(_check_names)]
