"""Changing one part of a store's URL."""

from urllib.parse import urlsplit


def with_port(url: str, port: int) -> str:
    """The same URL, at another port on loopback."""
    parts = urlsplit(url)
    login, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{login}{at}127.0.0.1:{port}").geturl()


def with_database(url: str, name: str | int) -> str:
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def with_login(url: str, user: str, password: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()


def database_of(url: str) -> str:
    return urlsplit(url).path.lstrip("/")
