"""The `nncontrol` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="nncontrol", description="Neural identification and adaptive control."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="identify and control a simulated plant, and save a figure")
    parser.parse_args(arguments)
    from nncontrol.cli.demo import demo

    demo(Path("nncontrol_demo.png"))
    return 0
