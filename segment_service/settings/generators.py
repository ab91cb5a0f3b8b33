"""The `[snowflake.NAME]` and `[code.NAME]` sections."""

import re
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from segment_service.core.layout import PRESETS, Layout
from segment_service.core.shortcode import NO_KEY, Codec, checked_key, checked_prefix
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError, ConfigError

from .section import Section

LEASE = 600.0
FIXED_LEASE = 5.0  # short, so that a fixed worker id is back soon after a crash

_ZOOKEEPER_URL = r"zookeeper://([\w.\-\[\]:]+(?:,[\w.\-\[\]:]+)*)((?:/[\w\-][\w.\-]*)+)/?"


class LayoutSettings(Section):
    time_bits: int = Field(41, ge=1, le=64)
    tick_ms: int = Field(1, ge=1, le=60_000)
    rollback_bits: int = Field(0, ge=0, le=8)
    datacenter_bits: int = Field(0, ge=0, le=64)
    worker_bits: int = Field(10, ge=0, le=64)
    sequence_bits: int = Field(12, ge=0, le=64)


class SnowflakeSettings(Section):
    layout: LayoutSettings | str = "standard"
    epoch: int | None = None  # Unix ms, however it was written
    worker: int | Literal["lease", "hash"] = "lease"
    worker_range: tuple[int, int] | None = None
    datacenter: int = 0
    lease: float | None = Field(None, ge=0.5, le=86_400)
    max_skew: float = Field(5.0, gt=0, le=3600)
    rollback: Literal["offset", "block", "tag", "error"] = "offset"
    cached: bool = False
    max_borrow: float = Field(10.0, ge=0, le=86_400)
    registry: str | None = None

    @property
    def id_layout(self) -> Layout:
        if isinstance(self.layout, str):
            layout = Layout.preset(self.layout)
        else:
            layout = Layout(**self.layout.model_dump())
        if self.epoch is None or self.epoch == layout.epoch_ms:
            return layout
        return replace(layout, epoch_ms=self.epoch, name="custom")

    @property
    def lease_seconds(self) -> float:
        return self.lease or (FIXED_LEASE if isinstance(self.worker, int) else LEASE)

    @property
    def workers(self) -> range:
        """The worker ids that this generator may hold."""
        if isinstance(self.worker, int):
            return range(self.worker, self.worker + 1)
        low, high = self.worker_range or (0, (1 << self.id_layout.worker_bits) - 1)
        return range(low, high + 1)

    # These two run first so that a mistake is one error, not one for each arm of the union.
    @field_validator("layout", mode="before")
    @classmethod
    def _preset_or_widths(cls, layout: Any) -> Any:
        if not isinstance(layout, str | dict | LayoutSettings):
            raise ValueError("must be a preset's name, or a table like { worker_bits = 8 }")
        return layout if isinstance(layout, str) else LayoutSettings.model_validate(layout)

    @field_validator("worker", mode="before")
    @classmethod
    def _mode_or_number(cls, worker: Any) -> Any:
        if not re.fullmatch(r"lease|hash|-?[0-9]+", str(worker)):
            raise ValueError(f'must be "lease", "hash" or a number, not {worker!r}')
        return worker

    @field_validator("epoch", mode="before")
    @classmethod
    def _as_unix_ms(cls, epoch: Any) -> int | None:
        if epoch is None:
            return None
        unix_ms = parse_time(epoch.isoformat() if isinstance(epoch, date) else str(epoch))
        if unix_ms < 0:
            raise ValueError("must not be before 1970")
        return unix_ms

    @field_validator("registry")
    @classmethod
    def _names_zookeeper(cls, url: str | None) -> str | None:
        if url is not None:
            split_registry(url)
        return url

    @model_validator(mode="after")
    def _fits_the_layout(self) -> Self:
        try:
            layout = self.id_layout
        except ConfigError as error:
            raise ValueError(str(error)) from None
        low, high = self.worker_range or (0, (1 << layout.worker_bits) - 1)
        _check_fit("datacenter", self.datacenter, layout.datacenter_bits, "datacenter")
        for end in (low, high):
            _check_fit("the worker_range end", end, layout.worker_bits, "worker")
        if low > high:
            raise ValueError(f"worker_range [{low}, {high}] is empty: put the lower end first")
        if isinstance(self.worker, int):
            _check_fit("worker", self.worker, layout.worker_bits, "worker")
            if not low <= self.worker <= high:
                raise ValueError(f"worker {self.worker} is outside worker_range [{low}, {high}]")
        if self.rollback == "tag" and not layout.rollback_bits:
            raise ValueError('rollback = "tag" needs a layout with rollback_bits of 1 or more')
        if self.rollback == "tag" and self.cached:
            raise ValueError('a cached generator never goes back in time: drop rollback = "tag"')
        return self


def _check_fit(what: str, value: int, bits: int, part: str) -> None:
    if not 0 <= value < 1 << bits:
        raise ValueError(
            f"{what} {value} is out of range: {bits} {part} bits hold 0 to {(1 << bits) - 1}"
        )


def split_registry(url: str) -> tuple[list[str], str]:
    """The hosts and the path of a ZooKeeper URL."""
    match = re.fullmatch(_ZOOKEEPER_URL, url)
    if not match:
        raise ValueError("must look like zookeeper://host:2181,other:2181/path")
    hosts = [host if re.search(r":\d+$", host) else f"{host}:2181" for host in match[1].split(",")]
    for host in hosts:
        port = re.fullmatch(r"(?:[\w.\-]+|\[[\w:.]+\]):(\d{1,5})", host)
        if not port or not 0 < int(port[1]) < 65536:
            raise ValueError(f"{host} is not a host with a port from 1 to 65535")
    if "forever" in match[2].split("/"):
        raise ValueError("a foreign node under `forever` breaks Leaf: choose another path")
    return hosts, match[2]


class CodeSettings(Section):
    tag: str = Field(min_length=1, max_length=128)
    length: int = Field(7, ge=1, le=32)
    alphabet: Literal["base62", "base32", "no-vowels"] = "base62"
    key: SecretStr | None = None
    prefix: str | None = None

    @field_validator("prefix")
    @classmethod
    def _fits_in_a_url(cls, prefix: str | None) -> str | None:
        return checked_prefix(prefix) or None

    @field_validator("key")
    @classmethod
    def _is_an_aes_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None:
            checked_key(key.get_secret_value())
        return key

    @model_validator(mode="after")
    def _has_room_for_a_key(self) -> Self:
        self.codec()
        return self

    @property
    def key_text(self) -> str:
        return self.key.get_secret_value() if self.key else NO_KEY

    def codec(self) -> Codec:
        return Codec(key=self.key_text, **self.model_dump(include={"length", "alphabet", "prefix"}))


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.\-]{0,47}", name):
        raise BadInputError(
            f"{name[:64]!r} cannot be a name: use 1 to 48 letters, digits, _, - or ."
        )
    return name


def _check_names(named: dict[str, Any]) -> dict[str, Any]:
    return {check_name(name): each for name, each in named.items()}


def _leaf_means_its_layout(named: Any) -> Any:
    if isinstance(named, dict) and isinstance(named.get("leaf"), dict):
        return {**named, "leaf": {"layout": "leaf", **named["leaf"]}}
    return named


NamedSnowflakes = Annotated[
    dict[str, SnowflakeSettings],
    BeforeValidator(_leaf_means_its_layout),
    AfterValidator(_check_names),
]
NamedCodes = Annotated[dict[str, CodeSettings], AfterValidator(_check_names)]


def known_layouts(generators: dict[str, SnowflakeSettings]) -> dict[str, Layout]:
    """What `layout=` can name: the presets, and each generator, which wins over a preset."""
    layouts = dict(PRESETS)
    for name, generator in generators.items():
        layout = generator.id_layout
        layouts[name] = layout if layout.name in PRESETS else replace(layout, name=name)
    return layouts
