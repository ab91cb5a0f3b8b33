"""A SQLAlchemy column default that comes from the ID service. See docs/frameworks.md."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from uuid import UUID

from sqlalchemy import util

from .client.generators import AsyncIds, Ids, both_forms
from .errors import BadInputError

__all__ = ["id_default"]

T = TypeVar("T")

_await = getattr(util, "await_", None) or util.await_only  # its name before SQLAlchemy 2.1


def id_default(generator: Ids[T] | AsyncIds[T]) -> Callable[[Any], Any]:
    """A column's `default=`. A generator of either client serves sync and async engines alike."""
    if not isinstance(generator, Ids | AsyncIds):
        raise BadInputError(
            f'id_default takes a generator, such as client.segment("order"), not {generator!r:.80}.'
        )
    blocking, awaitable = both_forms(generator)

    def next_id(context: Any) -> Any:
        if context is None:  # an admin form asks what to show
            return blocking.next()
        # An async engine runs this in a greenlet, which can hand a wait to the event loop.
        drawn = _await(awaitable.next()) if context.dialect.is_async else blocking.next()
        return UUID(drawn) if isinstance(drawn, str) and _holds_uuids(context) else drawn

    return next_id


def _holds_uuids(context: Any) -> bool:
    with suppress(NotImplementedError):  # a type need not say
        return context.current_column.type.python_type is UUID
    return False
