#!/usr/bin/env python3
"""Joins the JSON files of several runs into one table and chart. A later row replaces an earlier
one of the same work and peer."""

import argparse
import json
import sys
from pathlib import Path

from table import Row, Table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="F.json")
    Table.add_options(parser)
    options = parser.parse_args()
    rows = (Row(**fields) for run in options.runs for fields in json.loads(run.read_text()))
    table = Table(options)
    for row in {(row.work, row.peer_name): row for row in rows}.values():
        if options.only.search(str(row)):
            table.add(row)
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main())
