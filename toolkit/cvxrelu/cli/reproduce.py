"""Compute the figures and tables of the two papers, beside their numbers."""

import argparse
import sys
import textwrap

from cvxrelu.cli.messages import json_text
from cvxrelu.core import views
from cvxrelu.io.files import writable_folder, write_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="nonconvex-figure-1 to -6, nonconvex-table-1 and -2, biases-figure-1 to -6, "
        "biases-convex-points; or nonconvex or biases for a whole paper "
        "(without a name it does them all, in about two minutes)",
    )
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="the folder for each NAME.png and NAME.md"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    from cvxrelu.plot.figure import write
    from cvxrelu.reproduction import chosen

    exhibits, folder, summary = chosen(arguments.names), writable_folder(arguments.out), {}
    for count, (name, make) in enumerate(exhibits.items(), start=1):
        print(f"cvxrelu: computing {name} ({count} of {len(exhibits)})", file=sys.stderr)
        exhibit = make()
        write(exhibit.figure, folder / f"{name}.png")
        write_bytes(folder / f"{name}.md", exhibit.markdown(f"{name}.png").encode())
        rows = [row.as_json() for row in exhibit.rows]
        summary[name] = {"title": exhibit.title, "proved": exhibit.proved, "rows": rows, "note": exhibit.note}
        if not arguments.json:
            table, note = views.text_table(exhibit.table()), textwrap.wrap(exhibit.note, 100)
            print(f"{name}. {exhibit.title}", *table, *note, "", sep="\n", flush=True)
    if arguments.json:
        print(json_text(summary))
    return 0 if all(each["proved"] for each in summary.values()) else 1
