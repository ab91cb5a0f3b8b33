import asyncio
import sys
import uuid
from pathlib import Path

import pytest
from sqlalchemy import BigInteger, Column, MetaData, Table, create_engine, insert
from sqlalchemy.exc import StatementError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, Session, mapped_column

from segment_service import AsyncClient, BadInputError, Client, ClosedError
from segment_service.sqlalchemy import id_default
from tests.client.peer import Peer
from tests.client.running import python

SUITE = Path(__file__).parent / "programs" / "sqlalchemy_suite.py"


def run_suite(interpreter, package, url, *databases):
    keys = python(SUITE, package, url, *databases, interpreter=interpreter).split()
    assert len(keys) == len(set(keys)) == 88
    return list(map(int, keys))


def test_every_insert_of_the_orm_and_core_draws_from_either_client():
    with Peer(start=5000) as peer:
        assert min(run_suite(sys.executable, "segment_service", peer.url)) == 5000


@pytest.mark.parametrize("kind", ["segment", "sequence"])
@pytest.mark.parametrize("made_by", [Client, AsyncClient])
async def test_the_loop_runs_while_an_async_session_waits_for_an_id(made_by, kind):
    engine = create_async_engine("sqlite+aiosqlite://")
    with Peer() as peer:
        client = made_by(peer.url, timeout=30)
        default = id_default(getattr(client, kind)("order"))
        table = Table("t", MetaData(), Column("id", BigInteger, primary_key=True, default=default))
        async with AsyncSession(engine) as session:
            await (await session.connection()).run_sync(table.create)
            # A sequence's second call finds an open connection, and so takes another path.
            for number in [1] if kind == "segment" else [1, 2]:
                peer.open.clear()
                inserting = asyncio.create_task(session.execute(insert(table)))
                while len(peer.draws) < number:
                    await asyncio.sleep(0.005)
                peer.open.set()  # only the loop can get here, so a blocked loop times the call out
                assert (await inserting).inserted_primary_key == (number,)
    await engine.dispose()


def test_a_dataclass_model_and_an_error():
    client = Client("memory://")

    class Base(MappedAsDataclass, DeclarativeBase):
        pass

    class Link(Base):
        __tablename__ = "links"
        code: Mapped[str] = mapped_column(
            primary_key=True, init=False, insert_default=id_default(client.code("links"))
        )

    Base.metadata.create_all(engine := create_engine("sqlite://"))
    with Session(engine) as session:
        session.add(link := Link())
        session.flush()
        assert len(link.code) == 7
        client.close()
        session.add(Link())
        with pytest.raises(StatementError) as raised:
            session.flush()
    assert isinstance(raised.value.orig, ClosedError)


@pytest.mark.parametrize(
    ("kind", "drivers"),
    [
        ("postgres", "postgresql+psycopg postgresql+asyncpg"),
        ("mariadb", "mysql+pymysql mysql+asyncmy"),
    ],
)
def test_the_same_on_a_server(new_store, kind, drivers):
    place = new_store(kind).partition("://")[2]
    databases = [f"{driver}://{place}" for driver in drivers.split()]
    with Peer(start=5000) as peer:
        assert min(run_suite(sys.executable, "segment_service", peer.url, *databases)) == 5000


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_uuid_is_of_its_columns_type_and_an_admin_form_can_ask_for_one(new_store, database):
    default = id_default(Client("memory://").uuid(7))

    class Base(DeclarativeBase):
        pass

    class Event(Base):
        __tablename__ = "events"
        id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=default)
        text: Mapped[str] = mapped_column(default=default)

    engine = create_engine(new_store(database).replace("postgresql:", "postgresql+psycopg:"))
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add_all(events := [Event(), Event()])
        session.flush()
        assert [(each.id.version, len(each.text)) for each in events] == [(7, 36)] * 2
        assert session.get(Event, events[1].id) is events[1]
    engine.dispose()
    assert uuid.UUID(Event.__table__.c.id.default.arg(None)).version == 7


def test_it_takes_a_generator_and_not_its_method():
    with pytest.raises(BadInputError, match="takes a generator"):
        id_default(Client("memory://").segment("order").next)
