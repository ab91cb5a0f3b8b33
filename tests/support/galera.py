"""Three MariaDB nodes in a Galera cluster."""

import contextlib

from tests.support.mariadb import MariaDB
from tests.support.ports import free_port
from tests.support.programs import find_program
from tests.support.sql import sql


class GaleraNode(MariaDB):
    def __init__(self, number: int, group_ports: list[int]):
        own, incremental = f"127.0.0.1:{group_ports[number]}", f"127.0.0.1:{free_port()}"
        find_program("rsync", package="rsync")
        super().__init__(
            server_id=number + 1,
            binlog_format="ROW",
            log_bin_trust_function_creators=1,
            innodb_autoinc_lock_mode=2,
            wsrep_on="ON",
            wsrep_provider=find_program("/usr/lib/galera/libgalera_smm.so", package="galera-4"),
            wsrep_cluster_address="gcomm://" + ",".join(f"127.0.0.1:{n}" for n in group_ports),
            wsrep_node_name=f"db{number + 1}",
            wsrep_node_address=own,
            wsrep_sst_receive_address=f"127.0.0.1:{free_port()}",
            wsrep_provider_options=f"gmcast.listen_addr=tcp://{own};ist.recv_addr={incremental};"
            f"ist.recv_bind={incremental};gcache.size=32M",
        )
        self.founds_cluster = False

    def command(self):
        return [*super().command(), *["--wsrep-new-cluster"] * self.founds_cluster]

    def ping(self):
        state = sql(self.admin_url, "SHOW STATUS LIKE 'wsrep_local_state_comment'", timeout=5)
        return state[0][1] == "Synced"


class Galera(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        ports = [free_port() for _ in range(3)]
        self.nodes = [GaleraNode(number, ports) for number in range(3)]
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.callback(node.close)
            self.nodes[0].founds_cluster = True
            self.mend()
            self.nodes[0].founds_cluster = False
            self.push(stack.pop_all())

    def mend(self) -> None:
        """Start the nodes that are down, one at a time."""
        for node in self.nodes:
            if not node.running:
                node.start()

    def database(self) -> str:
        return self.nodes[0].database()
