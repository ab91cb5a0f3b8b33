"""Rows of cells from text: CSV as people save it, and tables as database clients print them.

The text is read several times over, and never held whole.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from segment_service.errors import BadInputError

Lines = Callable[[], Iterable[str]]  # each call starts at the top; a line keeps its ending
Record = tuple[int, list[str]]  # a row's first line, counted from 1, and its cells

NULLS = ("NULL", r"\N")

_DELIMITERS = ",;\t|"
_MOST_TITLES = 1000  # lines before the header
_AS_CSV = "Export the table as CSV, as `psql --csv` or `mysql --batch` does"
_RULE = re.compile(r"[+|]?[-=: ]*[-=][-=: ]*([+|][-=: ]*)+")
_FOOTER = re.compile(r"\(([0-9]+) [^\W\d]+\)|([0-9]+) rows? in set.*")  # psql translates "rows"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}


def read_records(lines: Lines, is_header: Callable[[list[str]], bool]) -> Iterator[Record]:
    """The header and the rows after it; nothing if there is no header. Titles may come first."""
    headers = [(at, d, cells) for at, d, cells in _first_rows(lines) if is_header(cells)]
    if not headers:
        return iter(())
    # A line of one cell is a header only if no wider one is: a title may be the word "Number".
    skipped, delimiter, _ = next((each for each in headers if len(each[2]) > 1), headers[0])
    records = _records(
        lambda: _without_fence(islice(lines(), skipped, None)), delimiter, skipped + 1
    )
    return _without_footers(each for each in records if "".join(each[1]).strip())


def likeliest_header(lines: Lines) -> Record:
    """The first of the widest rows near the top, for a message."""
    rows = [(at + 1, list(filter(None, cells))) for at, _, cells in _first_rows(lines) if at < 30]
    widest = max((len(cells) for _, cells in rows), default=0)
    # A comma within quotes makes a row of data look wider than its header.
    return next((row for row in rows if len(row[1]) > widest / 2), (0, []))


def _first_rows(lines: Lines) -> Iterator[tuple[int, str, list[str]]]:
    for at, line in enumerate(islice(lines(), _MOST_TITLES)):
        for delimiter in _DELIMITERS:
            yield at, delimiter, [cell.strip().strip('"') for cell in line.split(delimiter)]


def _without_fence(lines: Iterable[str]) -> Iterator[str]:
    """A table that was pasted from a chat ends with one."""
    held = []
    for line in lines:
        held.append(line)
        if line.strip() not in ("", "```"):
            yield from held
            held = []


def _records(lines: Lines, delimiter: str, first: int) -> Iterator[Record]:
    def split() -> Iterator[list[str]]:
        return (line.rstrip("\r\n").split(delimiter) for line in lines())

    header, *second = islice(lines(), 2)
    if delimiter == "|" and second and _RULE.fullmatch(second[0].strip()):
        return _aligned(header, lines(), first)
    if delimiter not in "\t|" or not _is_unquoted(split()):
        return _quoted(header, lines(), delimiter, first)
    if delimiter == "\t" and _is_escaped(split()):
        return enumerate((list(map(_unescaped, cells)) for cells in split()), first)
    return enumerate(split(), first)


def _quoted(header: str, lines: Iterable[str], delimiter: str, first: int) -> Iterator[Record]:
    padded = f"{delimiter} " in header
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells] if f" {delimiter}" in header else cells
            line = first + reader.line_num
    except csv.Error as error:
        raise BadInputError(f"line {line}: {error}. Check its quotes") from None


def _is_unquoted(rows: Iterator[list[str]]) -> bool:
    """Whether quotes are part of the text, as in a database's dump.

    A spreadsheet quotes only the cells that need it, and other writers quote the header too.
    """
    header, needed = next(rows), set[bool]()
    for cells in (cells for cells in rows if not _is_footer_or_blank(cells)):
        if len(cells) != len(header):
            return False
        quoted = [_QUOTED.fullmatch(cell) for cell in cells if '"' in cell]
        needed |= {bool(each and re.search('[",;]', each[1])) for each in quoted}
    return '"' not in "".join(header) and needed != {True}


def _is_escaped(rows: Iterator[list[str]]) -> bool:
    """MySQL and PostgreSQL escape with backslashes in a dump. In any other file they are text."""
    is_dump, escaped = "update_time" in next(rows), set[str]()
    for cell in (cell for cells in rows for cell in cells):
        if cell in NULLS:
            is_dump = True
        elif "\\" in cell:
            escaped.update(re.findall(r"\\(.?)", cell))
    return is_dump and bool(escaped) and escaped <= _ESCAPES.keys()


def _unescaped(cell: str) -> str:
    return re.sub(r"\\([tnr\\])", lambda found: _ESCAPES[found[1]], cell)


def _aligned(header: str, lines: Iterable[str], first: int) -> Iterator[Record]:
    """A table for the eye, from psql, mysql or Markdown. It has no quoting."""
    boxed, width = header.lstrip().startswith("|"), header.count("|")
    for number, line in enumerate(lines, first):
        cells = [cell.strip() for cell in line.split("|")]
        if _is_footer_or_blank(cells):
            yield number, cells
        elif not _RULE.fullmatch(line.strip()):
            # Where a value goes on in the next line, psql ends it with a + against the border.
            if line.count("|") != width or "+|" in line or (not cells[boxed] and any(cells)):
                raise BadInputError(
                    f"line {number}: in an aligned table, a value cannot hold | or a line break. "
                    + _AS_CSV
                )
            yield number, cells[1:-1] if boxed else cells


def _is_footer_or_blank(cells: list[str]) -> bool:
    return len(cells) == 1 and (not cells[0].strip() or bool(_FOOTER.fullmatch(cells[0].strip())))


def _without_footers(records: Iterable[Record]) -> Iterator[Record]:
    """A client's count of rows also shows whether the table was copied whole."""
    found = -1  # the header is no row
    for line, cells in records:
        if len(cells) > 1 or not (footer := _FOOTER.fullmatch(cells[0].strip())):
            found += 1
            yield line, cells
        elif found == int(footer[1] or footer[2]):
            found = -1
        else:
            raise BadInputError(
                f"line {line}: the table ends with {footer[0]!r}, but it has {found}. {_AS_CSV}"
            )
