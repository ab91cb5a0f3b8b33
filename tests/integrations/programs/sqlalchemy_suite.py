"""`id_default` in the style that SQLAlchemy 1.4 and 2 share.

    sqlalchemy_suite.py PACKAGE URL [SYNC_DATABASE ASYNC_DATABASE]

It prints the keys of its rows. It is a program, so that the install tests can run it too.
"""

import asyncio
import sys
from importlib import import_module

from sqlalchemy import BigInteger, Column, Integer, create_engine, insert, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, declarative_base

package, url = import_module(sys.argv[1]), sys.argv[2]
DATABASES = sys.argv[3:] or ["sqlite://", "sqlite+aiosqlite://"]
id_default = import_module(f"{sys.argv[1]}.sqlalchemy").id_default


def model_for(generator):
    class Order(declarative_base()):
        __tablename__ = "orders"
        id = Column(BigInteger, primary_key=True, default=id_default(generator))
        n = Column(Integer)

    return Order


def insert_in_every_way(session, model):
    model.metadata.drop_all(session.connection())
    model.metadata.create_all(session.connection())
    rows, table = [{"n": 1}, {"n": 2}], model.__table__
    orders = [model(), model(), model(id=-1)]
    assert orders[0].id is None
    session.add_all(orders)
    session.flush()
    session.bulk_insert_mappings(model, rows)
    session.execute(insert(model), rows)
    session.execute(insert(table), rows)
    session.execute(insert(table).values(rows))
    (key,) = session.execute(insert(table).values(n=3)).inserted_primary_key
    keys = set(session.scalars(select(model.id)))
    assert keys > {key, orders[0].id, orders[1].id, -1}
    print(*keys - {-1})


async def with_async_session(model):
    engine = create_async_engine(DATABASES[1])
    async with AsyncSession(engine) as session:
        await session.run_sync(insert_in_every_way, model)
    await engine.dispose()


for client in (package.Client(url, timeout=60), package.AsyncClient(url, timeout=60)):
    for generator in (client.segment("demo"), client.sequence("demo")):
        engine = create_engine(DATABASES[0], future=True)
        with Session(engine) as session:
            insert_in_every_way(session, model_for(generator))
        engine.dispose()
        asyncio.run(with_async_session(model_for(generator)))
