"""Every setting, with its default and its limits. Times are seconds."""

from pathlib import Path
from typing import Literal, Self

from platformdirs import user_data_path
from pydantic import Field, field_validator, model_validator

from segment_service.core.segment import MAX_ID

from .generators import NamedCodes, NamedSnowflakes, SnowflakeSettings
from .section import Section
from .series import NamedSeries


class SegmentSettings(Section):
    threshold: float = Field(0.1, ge=0, le=1)
    runway: float = Field(900, ge=0, le=1e9)
    max_step: int = Field(10_000_000, ge=1, le=10**15)
    wait: float = Field(1.8, gt=0)  # so that the error comes before a client's usual 2 s are up
    rewind_grace: float = Field(5.0, ge=0, le=86_400)
    rewind_gap: int | None = Field(None, ge=0, le=MAX_ID)
    rewind_window: float = Field(900, gt=0, allow_inf_nan=True)
    trust_restarts: bool = False
    watch_interval: float = Field(1.0, gt=0)
    store_timeout: float = Field(5.0, gt=0)


class HttpSettings(Section):
    fast_lane: bool = True
    idle_timeout: float = Field(75, gt=0)
    request_timeout: float = Field(10, gt=0)


class Settings(Section):
    stores: tuple[str, ...] = Field((), repr=False)
    witnesses: tuple[str, ...] = Field((), repr=False)
    data_dir: Path = Field(default_factory=lambda: user_data_path("segment-service", False))
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8080, ge=0, le=65535)
    resp_port: int | None = Field(None, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=1024)
    auth: Literal["open", "token"] | None = None  # unset: open, but to this machine alone
    compat: tuple[Literal["leaf", "tinyid"], ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    segment: SegmentSettings = SegmentSettings.model_validate({})
    http: HttpSettings = HttpSettings.model_validate({})
    snowflake: NamedSnowflakes = Field({}, validate_default=True)
    code: NamedCodes = Field({})
    series: NamedSeries = Field({})

    @field_validator("snowflake")
    @classmethod
    def _with_default(cls, named: dict[str, SnowflakeSettings]) -> dict[str, SnowflakeSettings]:
        return {"default": SnowflakeSettings.model_validate({}), **named}

    @field_validator("auth", "log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: object) -> object:
        return (
            {"warn": "warning"}.get(word.lower(), word.lower()) if isinstance(word, str) else word
        )

    @field_validator("data_dir", "tls_cert", "tls_key")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key go together: set both or neither")
        return self
