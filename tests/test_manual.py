"""Checks the manual's links, and runs its tutorial."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "services/README.md"]
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
END_OF_BLOCK = "--- end of block ---"


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """Yield the file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield Path(os.path.normpath(page.parent / path)) if path else page, anchor


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(index)} == {index}


def test_every_page_that_the_source_mentions_exists():
    missing = [
        f"{file.relative_to(ROOT)}: {path}"
        for folder in ("services", "protos", "helm")
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix != ".pyc"
        for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(encoding="utf-8", errors="replace"))
        if not (ROOT / path).exists()
    ]
    assert not missing


def without_varying_parts(output):
    """Blank out request ids, times, probabilities and event numbers."""
    return re.sub(r"[0-9a-f]{32}|[\d-]{10}T\S+Z|\d\.\d\d|events? \d+( to \d+)?", "…", output)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    tutorial = (ROOT / "docs/getting-started/tutorial.md").read_text(encoding="utf-8")
    commands, shown = [], {}
    for language, block in CODE_BLOCK.findall(tutorial):
        if language == "sh":
            commands.append(block)
        else:
            shown[len(commands) - 1] = block

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["sh", "-ec", f"echo '{END_OF_BLOCK}'\n".join(commands)],
        cwd=ROOT,
        env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=1200,
        check=False,
    )

    assert result.returncode == 0, result.stdout
    printed = result.stdout.split(END_OF_BLOCK)
    assert shown
    for number, block in shown.items():
        assert without_varying_parts(block) in without_varying_parts(printed[number]), commands[number]
