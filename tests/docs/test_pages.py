"""What holds for every page: its links lead somewhere, and a test runs each of its examples."""

import re

import click
import pytest

from segment_service import __version__
from segment_service.cli import cli
from tests.support.product import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
PAGES.append(ROOT / "tests/simulation/README.md")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in MANUAL}


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text())[1] == __version__


def test_every_page_that_the_code_names_exists():
    sources = [*ROOT.glob("segment_service/**/*.py"), *ROOT.glob("config/*")]
    named = {name for path in sources for name in re.findall(r"docs/\S+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_a_test_opens_every_section_that_has_an_example(page):
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    opened = set(re.findall(rf'Guide\("{page.name}"(?:, "(.*?)")?\)', tests))
    sections = [each.partition("\n") for each in page.read_text().split("\n## ")]
    with_code = {title for title, _, text in sections if re.search(r"```(?!text)\w", text)}
    assert "" in opened or with_code <= opened


def commands_of(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands_of(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def test_every_command_and_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in MANUAL)
    for name, command in commands_of(cli):
        assert f"`{name}" in (ROOT / "docs/commands.md").read_text()
        for flag in (each for parameter in command.params for each in parameter.opts):
            as_setting = f"`{flag.lstrip('-').replace('-', '_')}`"
            assert not flag.startswith("--") or flag in manual or as_setting in manual, (name, flag)
