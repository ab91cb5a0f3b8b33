"""Which names lead only to this machine."""

import ipaddress


def is_loopback(host: str) -> bool:
    """`host` is a name or an address, with no port or brackets."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        name = host.lower().removesuffix(".")
        return name == "localhost" or name.endswith(".localhost")  # RFC 6761 reserves both
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
