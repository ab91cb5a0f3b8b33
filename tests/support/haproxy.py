"""HAProxy, with a `listen` section as docs/stores.md gives it."""

import re
import socket

from tests.support.guides import Guide
from tests.support.ports import free_port
from tests.support.process import Process
from tests.support.programs import find_program

RECIPES = {
    "patroni": Guide("stores.md", "PostgreSQL"),
    "galera": Guide("stores.md", "MySQL and MariaDB"),
}


def recipe(name: str, ports: list[int], check_ports: list[int]) -> str:
    """The page's section, for servers on loopback."""
    [text] = RECIPES[name].code("haproxy")
    for n, (port, check) in enumerate(zip(ports, check_ports, strict=True), 1):
        text = re.sub(rf"db{n}:\d+( check port \d+)?", f"127.0.0.1:{port} check port {check}", text)
    return text


class HAProxy(Process):
    def __init__(self, section: str):
        super().__init__()
        self.port = free_port()
        section = re.sub(r"bind \S+", f"bind 127.0.0.1:{self.port}", section)
        (self.folder / "haproxy.cfg").write_text(f"global\n  maxconn 500\n  nbthread 1\n{section}")

    def command(self):
        return [find_program("haproxy", package="haproxy"), "-db", "-f", "haproxy.cfg"]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
