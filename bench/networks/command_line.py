"""The command line that the exporters share. It needs no package, as each exporter has its own environment."""

import argparse
from collections.abc import Collection
from pathlib import Path


def parse_arguments(cases: Collection[str], description: str | None) -> list[Path]:
    """The folders that the command line asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"default: all of {', '.join(cases)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(cases):
        parser.error(f"unknown networks: {', '.join(sorted(unknown))}")
    return [arguments.out / name for name in arguments.names or cases]
