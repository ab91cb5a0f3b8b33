"""A program written against the latest release keeps working. Additions need no edit here."""

from pathlib import Path

import pytest

from tests.release.surface import PARTS, breaks

RECORDED = Path(__file__).with_name("surface.txt").read_text().splitlines()
# Each has its upgrade step in the changelog.
ANNOUNCED = [
    'gone: setting auth | defaults to "open"',
    "gone: setting segment.wait | defaults to 2",
]


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_nothing_released_is_gone_or_stricter(part):
    recorded = [line for line in RECORDED if line.startswith(PARTS[part])]
    assert recorded
    found = breaks(recorded, list(part()))
    assert found == [each for each in ANNOUNCED if each.split()[1] in PARTS[part]]


@pytest.mark.parametrize(
    ("removed", "added", "is_break"),
    [
        (None, "command segment-service serve --new | takes a value", False),
        (None, "command segment-service new | requires --flag", False),
        ("command segment-service series void | requires --reason", None, False),
        ("setting workers | maximum 1024.0", "setting workers | maximum 2048.0", False),
        ("setting workers | maximum 1024.0", "setting workers | maximum 64.0", True),
        ("setting workers | minimum 1.0", "setting workers | minimum 2.0", True),
        ("setting port | defaults to 8080", "setting port | defaults to 80", True),
        ("metric segment_store_up | has the label store", None, True),
        (None, "sdk Client.ulid | requires name", True),
    ],
)
def test_only_incompatible_changes_count(removed, added, is_break):
    assert removed is None or removed in RECORDED
    current = [line for line in [*RECORDED, added] if line not in (removed, None)]
    assert bool(breaks(RECORDED, current)) == is_break
