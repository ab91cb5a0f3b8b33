"""CSV that a spreadsheet opens as it was written."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# A spreadsheet would run these as a formula, or turn them into a number, a date or a truth value.
# An import would take the last two for empty cells.
_NOT_TEXT = re.compile(
    r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20].*|[\t\r\n].*|[\d.][\d\s.,:/%e+\-]*|true|false"
    r"|(?-i:NULL|\\N))",
    re.IGNORECASE | re.DOTALL,
)


def guarded(text: str) -> str:
    """A cell that a spreadsheet keeps as text. `unguarded` gives the text back."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _NOT_TEXT.fullmatch(text[1:]) else text


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    plain = csv.writer(out, lineterminator="\n")
    quoting = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for cells in rows:
        # Where ; or tab separates, an unquoted one would start a cell, perhaps a formula.
        (quoting if re.search("[;\t\r]", "".join(map(str, cells))) else plain).writerow(cells)
    return out.getvalue()
