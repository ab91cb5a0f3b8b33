"""A Django primary key that comes from the ID service. See docs/frameworks.md."""

import functools
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import models

from .client.clients import Client
from .core.kinds import NUMBER, Key, kind_named
from .errors import ConfigError

__all__ = ["SegmentAutoField", "get_client"]

_SETTING = "SEGMENT_SERVICE"
_OPTIONS = ("URLS", "TOKEN", "TIMEOUT", "CONFIG")


@functools.cache
def get_client() -> Client:
    """The client that `SEGMENT_SERVICE` describes. It connects at its first ID."""
    given = getattr(settings, _SETTING, None)
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(
            f'Set {_SETTING} = {{"URLS": ["http://HOST:PORT"]}}, or ["memory://"] for tests.'
        )
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise ImproperlyConfigured(
            f"{_SETTING} has no option {unknown[0]!r}. Use {', '.join(_OPTIONS)}."
        )
    options = {name.lower(): value for name, value in given.items() if value is not None}
    urls = options.pop("urls", ())
    try:
        return Client(*(urls if isinstance(urls, list | tuple) else [urls]), **options)
    except ConfigError as error:
        raise ImproperlyConfigured(f"{_SETTING}: {error}") from None


def _forget_client(setting: str, **_: object) -> None:
    if setting == _SETTING:
        get_client.cache_clear()


setting_changed.connect(_forget_client)


class SegmentAutoField(models.BigAutoField):  # type: ignore[misc]
    """A `BigAutoField` whose value is drawn as the row is inserted.

    `key` is a tag's name, or another key of integers, such as `snowflake/default`.
    """

    non_db_attrs = (*models.BigAutoField.non_db_attrs, "key")

    def __init__(self, key: str = "", **options: Any) -> None:
        if options.get("auto_created") and not key:
            raise ImproperlyConfigured(
                "SegmentAutoField cannot be DEFAULT_AUTO_FIELD, since each table names its own tag."
                ' Give the model id = SegmentAutoField("TAG", primary_key=True).'
            )
        self.key = key
        super().__init__(**options)

    def check(self, **options: Any) -> list[Any]:
        problems: list[Any] = super().check(**options)
        key = Key.parse(self.key) if isinstance(self.key, str) else None
        if not key or not key.name or kind_named(key.kind).pattern != NUMBER:
            hint = "Give a tag's name, sequence/TAG or snowflake/NAME."
            text = f"The key {self.key!r} does not give integers."
            problems.append(checks.Error(text, hint, obj=self, id="segment_service.E001"))
        return problems

    def deconstruct(self) -> tuple[str, str, list[Any], dict[str, Any]]:
        name, path, arguments, options = super().deconstruct()
        return name, _Path(path), arguments, _Options(options, key=self.key)

    def contribute_to_class(self, cls: Any, name: str, **options: Any) -> None:
        super().contribute_to_class(cls, name, **options)
        if not cls._meta.abstract:
            cls._save_table = _inserting_new_rows(cls._save_table)

    def get_pk_value_on_save(self, instance: Any) -> int:
        drawn: int = get_client().generator(self.key).next()
        instance._state.drawn_id = drawn
        return drawn


def _has_drawn_key(instance: Any) -> bool:
    return bool(instance._state.adding and instance.pk == getattr(instance._state, "drawn_id", ()))


def _inserting_new_rows(save_table: Callable[..., bool]) -> Callable[..., bool]:
    """Django tries an UPDATE first once a row has a key, and a field has no hook to stop it.

    If a tag were set too low, that UPDATE would overwrite another row. An INSERT fails instead.
    """

    @functools.wraps(save_table)
    def save(
        self: Any,
        raw: bool = False,
        cls: Any = None,
        force_insert: Any = False,
        force_update: bool = False,
        using: str | None = None,
        update_fields: Any = None,
    ) -> bool:
        field = cls._meta.pk
        if isinstance(field, SegmentAutoField):
            pk = getattr(self, field.attname)
            # A `bulk_create` that failed leaves its objects unsaved, but with their drawn keys.
            if pk is None or _has_drawn_key(self):
                if force_update or update_fields:
                    raise ValueError("Cannot force an update in save() with no primary key.")
                try:
                    return save_table(self, raw, cls, True, False, using, None)
                except BaseException:
                    setattr(self, field.attname, None)
                    raise
        return save_table(self, raw, cls, force_insert, force_update, using, update_fields)

    return save


def _keeping_the_rows_keys(batched_insert: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """After an upsert, Django sets the key only of an object that had none. Ours have drawn one.

    So this gives them their rows' keys, or None where the database does not say.
    """

    @functools.wraps(batched_insert)
    def insert(self: Any, objs: list[Any], *arguments: Any, **options: Any) -> list[Any]:
        rows, meta = batched_insert(self, objs, *arguments, **options), self.model._meta
        if options.get("on_conflict") and isinstance(meta.pk, SegmentAutoField):
            place = meta.db_returning_fields.index(meta.pk)
            for each, row in zip_longest(objs, rows):
                if _has_drawn_key(each):
                    each.pk = row[place] if row else None
        return rows

    return insert


models.QuerySet._batched_insert = _keeping_the_rows_keys(models.QuerySet._batched_insert)


# Migrations name this field, so that data migrations draw their keys too. But the schema editor
# alters a column whenever two fields deconstruct unequally, and on SQLite that rebuilds the table.
# These two classes make the field equal a BigAutoField there, whether written out or implicit.


class _Path(str):
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in (str(self), "django.db.models.BigAutoField")


class _Options(dict[str, Any]):
    def __eq__(self, other: object) -> bool:
        ignored = {"auto_created": None}
        return isinstance(other, dict) and {**self, **ignored} == {**other, **ignored}
