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
