"""What libpq would demand of a connection besides the URL, and asyncpg would pass over."""

import configparser
import os

from segment_service.stores.options import Options

# Those that we can meet, with their variables. asyncpg reads the variables that are left out.
_MET = {
    "channel_binding": "PGCHANNELBINDING",
    "requiressl": "PGREQUIRESSL",
    **dict.fromkeys(("sslmode", "sslrootcert", "sslcrl"), ""),
}
# Those that we cannot, with their variables, and the values that demand nothing.
_UNMET = {
    "gssencmode": ("PGGSSENCMODE", ("disable", "prefer")),
    "require_auth": ("PGREQUIREAUTH", ()),
    "requirepeer": ("PGREQUIREPEER", ()),
    "sslcertmode": ("PGSSLCERTMODE", ("allow",)),
    "sslcrldir": ("PGSSLCRLDIR", ()),
}


def add_demands(options: Options) -> None:
    """As in libpq, the URL beats the service file, which beats the variables."""
    name = options.left.get("service") or os.getenv("PGSERVICE")
    service = _service(name, options) if name else {}
    for option, variable in _MET.items():
        value = options.text(option)  # an empty one counts: a bare `requiressl` means true
        if value is None:
            value = service.get(option) or os.getenv(variable) or None
        if value is not None:
            options.left[option] = value
    for option, (variable, harmless) in _UNMET.items():
        given = {
            option: options.text(option),
            f"the service file's {option}": service.get(option),
            variable: os.getenv(variable),
        }
        source, value = next(((s, v) for s, v in given.items() if v), ("", ""))
        if value and value.lower() not in harmless:
            options.refuse(
                f"{source} demands what the driver cannot check: take it out, and guard the "
                "connection with sslmode=verify-full"
            )


def _service(name: str, options: Options) -> dict[str, str]:
    services = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        services.read(os.getenv("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"))
    except (configparser.Error, UnicodeError):  # its message would quote a line, maybe a password
        options.refuse("the service file is malformed")
    return dict(services[name]) if name in services else {}
