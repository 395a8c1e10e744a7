"""What the manual shows is what the commands print."""

import re
import runpy
from pathlib import Path

from commands import command

DOCS = Path(__file__).parents[2] / "docs"


def test_the_walk_through_shows_real_output():
    runpy.run_path(str(DOCS / "examples/tiny_convolution.py"))
    blocks = re.findall(r"```console\n\$ nettune (.*?)\n(.*?)```", (DOCS / "architecture.md").read_text(), re.DOTALL)
    assert len(blocks) >= 5
    for words, shown in blocks:
        done = command(*words.split())
        pattern = r"(.*\n)*".join(re.escape(part) for part in shown.split("...\n"))
        assert re.fullmatch(pattern, done.stderr + done.stdout), f"nettune {words} prints\n{done.stdout}"


def anchors_of(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, link)
        for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ]
    assert len(links) > 100
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []
