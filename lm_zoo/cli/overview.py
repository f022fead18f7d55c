"""The commands `list` and `report`."""

from argparse import Namespace
from pathlib import Path

import yaml

from lm_zoo.runs.atomic import write_text
from lm_zoo.runs.messages import log


def _about(file: Path) -> str:
    """A config file's first comment."""
    comments = (line[1:].strip() for line in file.read_text("utf-8").splitlines() if line.startswith("#"))
    return next((comment for comment in comments if not comment.startswith("@package")), "")


def list_all() -> None:
    from lm_zoo.cli.library import group_files
    from lm_zoo.cli.overrides import GROUPS

    for group in GROUPS:
        print(f"{group}=")
        for name, file in group_files(group).items():
            if dataset := group == "data" and yaml.safe_load(file.read_bytes()).get("dataset"):
                print(f"  {name:<21}{dataset['about']}\n{'':<23}{dataset['source']}; terms: {dataset['terms']}")
            else:
                print(f"  {name:<21}{_about(file)}")
        print()


def report(arguments: Namespace) -> None:
    from lm_zoo.data.writers import write_table
    from lm_zoo.runs.report import Report

    found = Report(arguments.folder)
    print(found.text())
    if arguments.csv:
        write_table([found.table(arguments.per_run)], arguments.csv)
    if arguments.html:
        write_text(arguments.html, found.html())
    for written in filter(None, (arguments.csv, arguments.html)):
        log.info(f"Wrote {written}")
