"""Loopback ports that stay ours while a server is down."""

import random
import socket

_claims = []


def free_port() -> int:
    """A port below the kernel's automatic range, claimed against other test processes.

    The claim is a UDP socket on the same number, held until this process ends.
    """
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
