"""A page of the manual, or one `##` section of it, as examples that a test can run."""

import copy
import re
from pathlib import Path
from textwrap import dedent

from tests.support.product import ROOT


class Guide:
    def __init__(self, name: str, heading: str | None = None):
        self.title = heading or name
        self.text = (ROOT / ("" if name == "README.md" else "docs") / name).read_text()
        if heading:
            self.text = self.text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        # The light client is the same code, and tests/packaging installs it for real.
        self.text = self.text.replace("segment_client", "segment_service")

    def at(self, places: dict[str, str]) -> "Guide":
        """The same, with real addresses in place of the page's made-up ones."""
        moved = copy.copy(self)
        for written, real in places.items():
            moved.text = moved.text.replace(written, real)
        return moved

    @property
    def blocks(self) -> list[tuple[str, str]]:
        """Each block's language and code."""
        found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", self.text)
        return [(language, dedent(code)) for language, code in found]

    def code(self, language: str) -> list[str]:
        return [code for its, code in self.blocks if its == language]

    def write_files(self, folder: Path) -> None:
        """Each Python block names its file. A `settings.py` is added to the one that exists."""
        for code in self.code("python"):
            name = re.match(r"# (\S+\.py)\n", code)[1]
            (folder / name).parent.mkdir(exist_ok=True)
            with (folder / name).open("a" if name == "settings.py" else "w") as file:
                file.write(code)

    @property
    def commands(self) -> list[list[str]]:
        return [line.split() for code in self.code("sh") for line in code.splitlines()]
