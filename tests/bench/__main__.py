"""Measures cifscache beside its peers, against a real smbd behind a simulated link.

Results are kept, so a row can be run again alone; the tables show the latest of each, with
the median and the range of its runs. Progress goes to stderr, and Markdown to stdout.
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

from rig import BUILD, CTL, MOUNT, WORKER, system

from . import changes, chart, fleets, limits, reading, report, writing
from .harness import OTHER, Bench, Unavailable

ROWS = reading.ROWS + writing.ROWS + changes.ROWS + limits.ROWS + fleets.ROWS


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/benchmark", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="names or globs, such as 'big-*'; default: all")
    add("--list", action="store_true", help="name the rows, and stop")
    add("--report", action="store_true", help="print the stored results, and measure nothing")
    add("--runs", type=int, help="runs to take the median of; default: 5, and 1 for long rows")
    add("--append", action="store_true", help="add to the stored runs, instead of replacing them")
    add("--against", type=Path, metavar="BUILD", help="also run that build, in turns with this one")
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
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.against:
        arguments.against = arguments.against.resolve()
        for program in (MOUNT, CTL, WORKER):
            if not (arguments.against / program.relative_to(BUILD)).is_file():
                parser.error(f"{arguments.against} has no {program.relative_to(BUILD)}")
    for pattern in arguments.rows:
        if not fnmatch.filter([row.name for row in ROWS], pattern):
            parser.error(f"no row is named {pattern}; --list names them")
    arguments.only = arguments.only.split(",") if arguments.only else []
    for subject in set(arguments.only) - {"cifscache", *report.PEERS}:
        parser.error(f"no subject is named {subject}")
    return arguments


def measure(bench, other, row, subjects, count):
    """The runs of each subject. They take turns, so a machine whose speed drifts favours none."""
    print(f"{row.name:32} {'/'.join(subjects):16}", end="", file=sys.stderr, flush=True)
    runs = {subject: [] for subject in subjects}
    with contextlib.ExitStack() as stack:
        samples = []
        for subject in subjects:
            place, work = (other, "cifscache") if subject == OTHER else (bench, subject)
            place.relay.set_link("direct")
            samples.append(stack.enter_context(contextlib.closing(row.subjects[work](place))))
        for turn in itertools.islice(zip(*samples, strict=True), count):
            for subject, sample in zip(runs, turn, strict=True):
                runs[subject].append(sample)
            shown = "/".join(report.figure(sample.get("seconds")) or "." for sample in turn)
            print(f" {shown}", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return runs


def turns(row, arguments):
    """The groups of subjects that take turns. A peer that stays mounted would spoil our counts."""
    wanted = [
        subject
        for subject in row.subjects
        if (arguments.slow or subject not in row.slow) and subject in (arguments.only or [subject])
    ]
    together = [subject for subject in wanted if subject in ("cifscache", "local", *row.in_turns)]
    if arguments.against and "cifscache" in together:
        together.insert(1, OTHER)
    return filter(None, [together, *([subject] for subject in wanted if subject not in together)])


def measure_all(bench, other, rows, arguments, results):
    """Returns whether every row ran and read the right bytes."""
    sound = True
    for row in rows:
        for subjects in turns(row, arguments):
            count = 1 if subjects[0] in row.slow else arguments.runs or min(5, row.most_runs)
            try:
                runs = measure(bench, other, row, subjects, count)
            except Unavailable as reason:
                print(f" unavailable: {reason}", file=sys.stderr)
                continue
            except Exception:
                traceback.print_exc()
                runs = dict.fromkeys(subjects, [report.FAILED])
                sound = False
            results.store(row.name, runs, arguments.append)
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
            other = arguments.against and bench.for_build(stack, arguments.against)
            sound = measure_all(bench, other, rows, arguments, results)
    print(report.markdown(results, rows))
    if arguments.svg:
        arguments.svg.write_text(chart.svg(results))
    return 0 if sound else 1


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit(130)
