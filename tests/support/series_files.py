"""A file's text, ready for `import_lines`."""

import io
from contextlib import contextmanager

from segment_service.admin.series.csvfile import FileOptions, SeriesFile
from segment_service.admin.series.staging import Staged


@contextmanager
def staged(text, known):
    file = SeriesFile(lambda: io.StringIO(text, newline=""), known.rules, FileOptions())
    with Staged() as lines:
        lines.load(file, known.rules, known.rules.today(known.now_ms()))
        yield lines
