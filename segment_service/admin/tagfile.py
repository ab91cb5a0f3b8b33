"""Tags in a file: our own CSV export, and dumps of our table, Leaf's or TinyID's."""

import io
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

from segment_service.cluster import stripes
from segment_service.core.segment import MAX_ID
from segment_service.core.spreadsheet import csv_text, guarded, unguarded
from segment_service.errors import BadInputError

from .delimited import NULLS, read_records
from .table import Table
from .tags import DEFAULT, LIMITS

_NUMBERS = ("max_id", "step", "delta", "remainder", "ceiling")
COLUMNS = ("store", "biz_tag", *_NUMBERS, "disabled", "description")
# A dump of our table has these too. Only the store that they came from can use them.
_IGNORED = (
    *("update_time", "min_id", "state", "masters", "generation"),
    *("identity", "term", "fence_ms", "widest", "revision", "witnessed"),
)
_TINYID_TAG = "biz_type"
_SPREADSHEET_DIGITS = 15
_TRUTHS = {"true": True, "t": True, "yes": True, "1": True}
_TRUTHS |= {"false": False, "f": False, "no": False, "0": False}


class Entry(NamedTuple):
    line: int
    tag: str
    store: str
    fields: dict[str, Any]  # only the cells that were filled in


def write_csv(table: Table) -> str:
    # Most tags have no limits of their own, so these columns appear only when needed.
    every = [row for rows in table.values() for row in rows.values()]
    limits = [name for name in LIMITS if any(getattr(row, name) is not None for row in every)]
    lines: list[list[object]] = [[*COLUMNS, *limits]]
    for rows in table.values():
        for master, row in stripes.current(rows).items():
            texts = [guarded(row.biz_tag), guarded(row.description or "")]
            # Left out by default, since a spreadsheet would round it.
            ceiling = "" if row.ceiling == MAX_ID else row.ceiling
            numbers = [row.max_id, row.step, row.delta, row.remainder, ceiling]
            lines.append(
                [master.address, texts[0], *numbers, str(row.disabled).lower(), texts[1]]
                + [getattr(row, name) for name in limits]
            )
    return csv_text(lines)


def read_csv(text: str, note: Callable[[str], None] = lambda text: None) -> list[Entry]:
    """`note` is told what the file holds that is not used, or not used as it stands."""
    records = list(read_records(lambda: io.StringIO(text, newline=""), _is_header))
    if not records:
        raise BadInputError(
            "no header line was found. It needs at least the columns biz_tag, max_id"
        )
    line, header = records[0][0], _names(records[0][1])
    from_tinyid = "biz_tag" not in header
    names = ["biz_tag" if from_tinyid and name == _TINYID_TAG else name for name in header]
    entries = []
    try:
        if unused := _unused_columns(names):
            note(f"these columns were not used: {', '.join(map(repr, unused))}")
        for line, cells in records[1:]:
            if _names(cells) != header:  # two exports may follow each other
                entries.append(_entry(line, names, cells))
    except BadInputError as error:
        raise BadInputError(f"line {line}: {error}") from None
    entries = [_above_rounding(entry, note) for entry in entries]
    if from_tinyid:
        note("TinyID has issued its max_id already, so each counter starts one above it")
        return list(map(_from_tinyid, entries))
    return entries


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 1 and bool({"biz_tag", _TINYID_TAG} & {*_names(cells)})


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s\-]+", "_", cell.replace("\ufeff", "").strip().lower()) for cell in cells]


def _unused_columns(names: list[str]) -> list[str]:
    """A fork's own columns are passed over. One that looks like a mistyped name is refused."""
    known = (*COLUMNS, *LIMITS)
    absent = [name for name in known if name not in names]
    unused = [name for name in names if name and name not in known + _IGNORED]
    for name in known:
        if names.count(name) > 1:
            raise BadInputError(f"column {name!r} is repeated")
    for name in unused:
        if meant := get_close_matches(name, absent, 1, 0.75):
            raise BadInputError(
                f"column {name!r} is unknown, and close to {meant[0]!r}. Rename it or take it out"
            )
    if "max_id" in absent:
        raise BadInputError("the column max_id is missing")
    return unused


def _above_rounding(entry: Entry, note: Callable[[str], None]) -> Entry:
    """A spreadsheet saves zeros for the digits that it does not keep, which lowers a counter."""
    counter = entry.fields["max_id"]
    unit = 10 ** max(len(str(counter)) - _SPREADSHEET_DIGITS, 0)
    raised = min(counter + unit, entry.fields.get("ceiling", MAX_ID))
    if unit == 1 or counter % unit or not 0 < counter < raised:
        return entry
    note(f"line {entry.line}: a spreadsheet may have rounded max_id, so it counts as {raised}")
    return entry._replace(fields=entry.fields | {"max_id": raised})


def _from_tinyid(entry: Entry) -> Entry:
    fields = entry.fields | {"max_id": entry.fields["max_id"] + 1}
    if (fields.get("delta"), fields.get("remainder")) == (1, 0):  # every number, so no stripe
        del fields["delta"], fields["remainder"]
    return entry._replace(fields=fields)


def _entry(line: int, names: list[str], cells: list[str]) -> Entry:
    unnamed = [cell for at, cell in enumerate(cells) if at >= len(names) or not names[at]]
    if any(cell.strip() for cell in unnamed):
        raise BadInputError("a cell has no column. Quote text that holds the separator")
    given = {
        name: cell
        for name, cell in zip(names, cells, strict=False)
        if cell.strip() and (name == "biz_tag" or cell.strip() not in NULLS)
    }
    if "biz_tag" not in given:
        raise BadInputError("biz_tag is empty. Take out any line that is not a tag")
    if "max_id" not in given:
        raise BadInputError(
            f"max_id is empty for {given['biz_tag'][:130]!r}. "
            "Fill it in, use the header's separator, or take out a line that is not a tag"
        )
    # A file that was cut off in the middle of a counter would set it too low.
    if any(name in _NUMBERS[:4] for name in names[len(cells) :]):
        raise BadInputError(f"it has {len(cells)} cells, and the header has {len(names)}")
    fields: dict[str, Any] = {
        name: None if name in LIMITS and cell.strip().lower() == DEFAULT else _number(name, cell)
        for name, cell in given.items()
        if name in _NUMBERS or name in LIMITS
    }
    if "disabled" in given:
        fields["disabled"] = _TRUTHS.get(given["disabled"].strip().lower())
        if fields["disabled"] is None:
            raise BadInputError(f"disabled is {given['disabled']!r}. Write true or false")
    if "description" in given:
        fields["description"] = unguarded(given["description"]).replace("\r\n", "\n")
    return Entry(line, unguarded(given["biz_tag"]), given.get("store", "").strip(), fields)


def _number(name: str, cell: str) -> int:
    """A number is taken in any spelling that leaves no doubt about each of its digits."""
    text = cell.strip().removeprefix("'")
    if re.fullmatch(r"-?\d{1,30}", text):
        return int(text)
    if re.fullmatch(r"\d{1,3}(([,.])\d{3}(\2\d{3}){1,8}|([\s'\u2019]\d{3}){1,9})", text):
        return int(re.sub(r"\D", "", text))
    if whole := re.fullmatch(r"(\d{1,15})\.00?", text):  # a float is exact to 15 digits
        return int(whole[1])
    if power := re.fullmatch(r"(\d)[.,]?(\d*)e\+?(\d{1,3})", text, re.IGNORECASE):
        places = int(power[3])
        if len(power[2].rstrip("0")) <= places <= min(len(power[2]), 14):
            return int(power[1] + power[2][:places])
        raise BadInputError(
            f"{name} is {text[:40]}: a spreadsheet has rounded it. "
            "Take the number from its source again, and keep the column as text"
        )
    doubt = ""
    if re.fullmatch(r"\d{1,3}[,.]\d{3}", text):
        doubt = ", where the mark could be a decimal point or set off thousands"
    elif re.fullmatch(r"\d+\.00?", text):
        doubt = ", a float that is too long to be exact"
    raise BadInputError(f"{name} is {text[:40]!r}{doubt}. Write a whole number in plain digits")
