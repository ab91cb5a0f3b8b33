"""A WSGI application that inserts 500 rows for each request, and one as it is loaded."""

import os
import sqlite3
from contextlib import closing

from ids import client

orders = client.segment("order")


def insert(ids):
    with closing(sqlite3.connect("orders.db", timeout=60)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, pid INTEGER)")
        database.executemany("INSERT INTO orders VALUES (?, ?)", [(i, os.getpid()) for i in ids])


def application(environ, start_response):
    insert([orders.next() for _ in range(400)] + orders.take(100))
    start_response("200 OK", [("Content-Length", "0")])
    return []


insert([orders.next() for _ in range(20)][-1:])  # enough for a prefetch to be due
