"""Measures cifscache beside its peers, against a real smbd behind a simulated link.

Results are kept, so a row can be run again alone; the tables show the latest of each. Progress
goes to stderr, and Markdown to stdout.
"""

import argparse
import contextlib
import fnmatch
import itertools
import shutil
import signal
import sys
import traceback
from pathlib import Path

from rig import system

from . import chart, fleets, limits, reading, report, writing
from .harness import Bench, Unavailable

ROWS = reading.ROWS + writing.ROWS + limits.ROWS + fleets.ROWS


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/benchmark", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="names or globs, such as 'big-*'; default: all")
    add("--list", action="store_true", help="name the rows, and stop")
    add("--report", action="store_true", help="print the stored results, and measure nothing")
    add("--runs", type=int, default=5, help="runs to take the median of (5); long rows run once")
    add("--slow", action="store_true", help="also run peers where they take minutes, once each")
    add("--only", metavar="SUBJECTS", help="some of cifscache," + ",".join(report.PEERS))
    add("--rclone", default=shutil.which("rclone"), metavar="PATH", help="default: from PATH")
    add(
        "--work",
        type=Path,
        default="/var/cache/cifscache-benchmark",
        metavar="DIR",
        help="for data sets and caches, on the disk to be measured (%(default)s)",
    )
    add("--results", type=Path, metavar="FILE", help="default: results.json in that folder")
    add("--svg", type=Path, metavar="FILE", help="draw the chart of the headline rows")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    for pattern in arguments.rows:
        if not fnmatch.filter([row.name for row in ROWS], pattern):
            parser.error(f"no row is named {pattern}; --list names them")
    arguments.only = arguments.only.split(",") if arguments.only else []
    for subject in set(arguments.only) - {"cifscache", *report.PEERS}:
        parser.error(f"no subject is named {subject}")
    return arguments


def measure(bench, row, subjects, count):
    """The runs of each subject. They take turns, so a machine whose speed drifts favours none."""
    print(f"{row.name:32} {'/'.join(subjects):16}", end="", file=sys.stderr, flush=True)
    runs = {subject: [] for subject in subjects}
    bench.relay.set_link("direct")
    with contextlib.ExitStack() as stack:
        samples = [stack.enter_context(contextlib.closing(row.subjects[s](bench))) for s in runs]
        for turn in itertools.islice(zip(*samples, strict=True), count):
            for subject, sample in zip(runs, turn, strict=True):
                runs[subject].append(sample)
            shown = "/".join(report.figure(sample.get("seconds")) or "." for sample in turn)
            print(f" {shown}", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return runs


def turns(row, arguments):
    """Only `local` runs beside cifscache: the other peers would share the link's counts."""
    wanted = [
        subject
        for subject in row.subjects
        if (arguments.slow or subject not in row.slow) and subject in (arguments.only or [subject])
    ]
    together = [subject for subject in wanted if subject in ("cifscache", "local")]
    return filter(None, [together, *([subject] for subject in wanted if subject not in together)])


def measure_all(bench, rows, arguments, results):
    """Returns whether every row ran and read the right bytes."""
    sound = True
    for row in rows:
        for subjects in turns(row, arguments):
            count = 1 if subjects[0] in row.slow else min(arguments.runs, row.most_runs)
            try:
                runs = measure(bench, row, subjects, count)
            except Unavailable as reason:
                print(f" unavailable: {reason}", file=sys.stderr)
                continue
            except Exception:
                traceback.print_exc()
                runs = dict.fromkeys(subjects, [{}])
                sound = False
            for subject in subjects:
                results.store(row.name, subject, runs[subject])
    return sound


def main():
    arguments = parse_arguments()
    patterns = arguments.rows or ["*"]
    rows = [row for row in ROWS if any(fnmatch.fnmatch(row.name, each) for each in patterns)]
    if arguments.list:
        print("\n".join(f"{row.name:32} {row.title}" for row in rows))
        return 0

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    work = arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    results = report.Results(arguments.results or work / "results.json")
    sound = True
    if not arguments.report:
        with system.scratch_folder(work) as scratch, contextlib.ExitStack() as stack:
            bench = Bench(stack, work / "data", scratch, arguments.rclone)
            sound = measure_all(bench, rows, arguments, results)
    print(report.markdown(results, rows))
    if arguments.svg:
        arguments.svg.write_text(chart.svg(results))
    return 0 if sound else 1


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit(130)
