"""The promise of a data directory: what a node was told is saved, the next start can load."""

import json

from segment_service.records.access import REVOKED_FILE
from segment_service.safety import marks


def saved_marks(disk):
    """By store and tag, the highest mark whose write was reported as done."""
    highest = {}
    for line in disk.saved.get(marks.FILE_NAME, ()):
        entry = json.loads(line)
        for store in entry["stores"]:
            for tag, (counter, *_) in entry["marks"].items():
                highest[store, tag] = max(counter, highest.get((store, tag), 0))
    return highest


def check_files(node):
    disk, fail = node.disk.healthy_copy(), node.world.scheduler.fail
    loaded = marks.MarksFile(disk).loaded
    for (store, tag), counter in saved_marks(node.disk).items():
        if loaded.get(store, marks.Memory()).tags.get(tag, marks.NO_MARK).counter < counter:
            fail("disk", f"{node.name} saved the mark {counter} of {tag}, and lost it")
    text = disk.read(REVOKED_FILE).decode().split()
    for digest in node.disk.saved.get(REVOKED_FILE, ()):
        if digest not in text:
            fail("disk", f"{node.name} saved the revocation of {digest[:12]}, and lost it")


def saved_total(disk, series):
    lines = map(json.loads, disk.saved.get(marks.FILE_NAME, ()))
    return max((entry.get("series", {}).get(series, [0])[0] for entry in lines), default=0)
