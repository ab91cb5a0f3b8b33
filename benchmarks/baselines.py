"""HTTP servers that return a constant. Run as a program, this is the aiohttp one."""

import sys

import uvloop
from aiohttp import web

from tests.support.ports import free_port
from tests.support.process import Process
from tests.support.product import ROOT
from tests.support.programs import find_program
from tests.support.web import get

CONSTANT = "1234567"
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; return 200 {constant}; }}
}}
"""


class Constant(Process):
    def __init__(self):
        super().__init__()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def is_ready(self):
        try:
            return get(f"{self.url}/segment/demo").text == CONSTANT
        except OSError:
            return False


class Nginx(Constant):
    def command(self):
        (self.folder / "nginx.conf").write_text(NGINX.format(port=self.port, constant=CONSTANT))
        program = find_program("nginx", package="nginx")
        return [program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


class BareAiohttp(Constant):
    def command(self):
        return [sys.executable, "-m", "benchmarks.baselines", self.port]

    def spawn_options(self):
        return {"cwd": ROOT}


async def constant(request: web.Request) -> web.Response:
    return web.Response(text=CONSTANT)


if __name__ == "__main__":
    app = web.Application()
    app.router.add_get("/segment/{tag}", constant)
    loop = uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=loop)
