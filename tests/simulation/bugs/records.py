"""Bugs in the data directory, in tokens and in pins."""

from segment_service.records import pins
from segment_service.records.access import Tokens
from segment_service.system.datadir import DataDir

from .planting import bug, plans

_SICK_DISK = plans("records", "disk", where=lambda plan: "crash" not in plan.faults)


@bug(DataDir, "append", "disk", _SICK_DISK)
def short_write_counts_as_done(real, folder, name, lines, mode="ab"):
    with folder.open(name, mode) as file:
        file.raw.write("".join(f"\n{line}\n" for line in lines).encode())
        folder.sync(file)
        return file.tell()


@bug(DataDir, "read", "disk", _SICK_DISK)
def failed_read_counts_as_empty(real, folder, name):
    try:
        return real(folder, name)
    except OSError:
        return b""


@bug(DataDir, "append", "disk", plans("records", "power"))
def torn_line_swallows_the_next(real, folder, name, lines, mode="ab"):
    with folder.open(name, mode) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
        file.flush()
        folder.sync(file)
        return file.tell()


@bug(Tokens, "_read", "access progress", plans("records", masters=1))
async def revocation_is_forgotten(real, tokens):
    tokens._revoked.digests.clear()
    await real(tokens)


@bug(pins, "_compare", "duplicate progress", plans("records"))
def pin_is_not_compared(real, *arguments):
    pass


@bug(pins.Pin, "_keep", "progress", plans("records", masters=1))
async def pin_is_written_once(real, pin):
    pass
