"""The command-line options that the benchmarks share."""

import argparse
import re
from pathlib import Path


def new_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--out", type=Path, default=Path("reports"), help="default: reports")
    return parser


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, default=0, help="other than 0: data unseen in tuning")


def add_filter(parser: argparse.ArgumentParser, option: str, description: str) -> None:
    parser.add_argument(option, type=_pattern, default="", metavar="REGEX", help=description)


def add_list_and_replay(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--list", action="store_true", help="print the chosen cases and stop")
    add("--replay", type=Path, metavar="JSON", help="write the report of a saved run")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error
