"""A real ZooKeeper, from Debian's package."""

import socket
from contextlib import contextmanager

from kazoo.client import KazooClient

from tests.support.daemon import Daemon
from tests.support.programs import find_program

JAR = "/usr/share/java/zookeeper.jar"


class ZooKeeper(Daemon):
    def command(self):
        find_program("/usr/share/zookeeper/bin/zkServer.sh", package="zookeeper")
        config = self.folder / "zoo.cfg"
        config.write_text(
            f"clientPort={self.port}\nclientPortAddress=127.0.0.1\ndataDir={self.data}\n"
            "tickTime=500\nadmin.enableServer=false\n"
        )
        java = [find_program("java", package="default-jre-headless"), "-XX:TieredStopAtLevel=1"]
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        return [*java, "-XX:-UsePerfData", "-Xmx128m", "-cp", JAR, main, config]

    def ping(self):
        with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
            connection.sendall(b"srvr")
            return b"Mode: standalone" in connection.makefile("rb").read()

    def url(self, path):
        return f"zookeeper://127.0.0.1:{self.port}/{path}"

    @contextmanager
    def client(self):
        client = KazooClient(f"127.0.0.1:{self.port}")
        client.start(30)
        try:
            yield client
        finally:
            client.stop()
            client.close()
