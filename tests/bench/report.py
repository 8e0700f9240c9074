"""The stored results, and the Markdown tables made of them."""

import fcntl
import json
import statistics
from functools import partial

from .harness import OTHER, Target, measured

PEERS = ("rclone", "smbclient", "nocache=*", "local")
PEAK_MEMORY = Target("MB at the peak", measured("peak_mb"), 150)
LEADING_ROWS = """big-cold-lan big-cold-longfat big-hot-lan twig-cold-wan twig-hot-wan
    twig-pgcache-wan tree-cold-lan tree-hot-lan write-big-lan untar-wan
    untar-wan-writeback-uploaded restart""".split()
TRAFFIC = ("requests", "messages", "connections")
DETAILS = {
    "requests": "requests",
    "messages": "messages",
    "fetched_mb": "MB sent",
    "connections": "connections",
    "server_cpu": "CPU s on the server",
    "requests_a_second": "requests/s",
    "held_us": "µs a file with the lock held",
    "waited_us": "µs a file waited for it",
    "index_mb": "MB on disk",
    "indexing_mb": "MB of memory after indexing",
}


# What must never happen counts if it happens in any run.
WORST = ("reads", "stalls", "peak_mb", "evicted_mb", "connections", "idle_connections")
FAILED = {}  # stands for a run that raised, or that found wrong bytes


class Results:
    """The runs of each subject of each row, in a JSON file."""

    def __init__(self, path):
        self._path = path
        self._load()

    def _load(self):
        self._rows = json.loads(self._path.read_text()) if self._path.exists() else {}

    def store(self, row, runs, append=False):
        """`runs` has a list for each subject. What another invocation has just stored stays."""
        with open(f"{self._path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._load()
            stored = self._rows.setdefault(row, {})
            if "cifscache" in runs and not append:
                stored.pop(OTHER, None)  # it compares only with the runs that it took turns with
            for subject, more in runs.items():
                stored[subject] = (self.runs(row, subject) if append else []) + more
            draft = self._path.with_name(f"{self._path.name}.new")
            draft.write_text(json.dumps(self._rows, indent=1) + "\n")
            draft.replace(self._path)

    def runs(self, row, subject):
        return self._rows.get(row, {}).get(subject, [])

    def medians(self, row, subject):
        """Only the measures that every run has: none if one failed, or if there is no run."""
        runs = self.runs(row, subject)
        return {
            measure: (max if measure in WORST else statistics.median)(run[measure] for run in runs)
            for measure in (set.intersection(*map(set, runs)) if runs else ())
        }

    def cell(self, row, subject, value):
        """The median and the range of value(run), or of the measure of that name."""
        try:
            values = [value(x) if callable(value) else x[value] for x in self.runs(row, subject)]
        except KeyError:
            return ""
        return figure(statistics.median(values)) + spread(values) if values else ""

    def verdict(self, row, target):
        """(met, text); `met` is None where a figure is missing.

        The range is that of our runs, each against the medians of whatever they are compared with.
        """

        def value(ours):
            def lookup(subject, other=None):
                key = (other or row.name, subject)
                return ours if key == (row.name, "cifscache") else self.medians(*key)

            return target.value(lookup)

        upper = target.at_most is not None
        limit = f"≤ {target.at_most:g}" if upper else f"≥ {target.at_least:g}"
        try:
            judged = value(self.medians(row.name, "cifscache"))
        except KeyError:
            return None, f"{target.unit} {limit}: not measured"
        met = judged <= target.at_most if upper else judged >= target.at_least
        shown = figure(judged) + spread([value(run) for run in self.runs(row.name, "cifscache")])
        return met, f"{shown} {target.unit} ({limit}, {'met' if met else '**missed**'})"

    def verdicts(self, row):
        if FAILED in self.runs(row.name, "cifscache"):
            return [(False, "**failed**")]
        peak = self.verdict(row, PEAK_MEMORY)
        return [self.verdict(row, target) for target in row.targets] + [peak] * (peak[0] is False)


def figure(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values):
    """The range of the runs, unless they all look the same."""
    low, high = figure(min(values)), figure(max(values))
    return "" if low == high else f" [{low} to {high}]"


def table(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    return "".join("| " + " | ".join(c.replace("|", r"\|") for c in x) + " |\n" for x in lines)


def details(results, row):
    for subject in (*row.subjects, OTHER):
        if row.details and results.medians(row.name, subject):
            parts = [f"{results.cell(row.name, subject, x)} {DETAILS[x]}" for x in row.details]
            yield f"{subject}: {', '.join(parts)}"


def time_line(results, row, subjects):
    count = len(results.runs(row.name, "cifscache"))

    def time(subject):
        runs = results.runs(row.name, subject)
        if FAILED in runs:
            return "failed"
        cell = results.cell(row.name, subject, "seconds")
        unusual = f" ({len(runs)} run{'s' * (len(runs) > 1)})"
        return cell + unusual if cell and len(runs) != count else cell

    notes = [text for _, text in results.verdicts(row)] + list(details(results, row))
    return [row.title, str(count), *map(time, subjects), "; ".join(notes)]


def cost_cells(results, row, subject):
    medians = results.medians(row.name, subject)
    if "cpu" not in medians or "bytes" not in medians:
        return ["", "", ""]
    cell = partial(results.cell, row.name, subject)
    a_file = cell(lambda run: run["cpu"] * 1000 / run["files"]) if medians["files"] > 1 else ""
    return [cell(lambda run: run["cpu"] * 1e9 / run["bytes"]), a_file, cell("peak_mb")]


def summary(results, rows, absent):
    met = [met for row in rows for met, _ in results.verdicts(row)]
    lines = [
        "Figures are medians, with the range of all runs in brackets where they differ. Targets",
        "for READs, stalls, evictions, connections and peak memory are judged by the worst run.",
        "",
        f"Targets: {met.count(True)} met, {met.count(False)} missed, "
        f"{met.count(None)} not measured.",
    ]
    peaks = {row.title: results.medians(row.name, "cifscache").get("peak_mb", 0) for row in rows}
    if any(peaks.values()):
        title = max(peaks, key=peaks.get)
        limit = PEAK_MEMORY.at_most
        lines.append(f"The highest peak is {figure(peaks[title])} MB (≤ {limit}): {title}.")
    if absent:
        lines.append(f"Rows with no run: {absent}.")
    return "\n".join(lines)


def markdown(results, wanted):
    rows = [row for row in wanted if results.runs(row.name, "cifscache")]
    subjects = ["cifscache", *[OTHER] * any(results.runs(row.name, OTHER) for row in rows), *PEERS]
    costs = []
    for row in rows:
        ours, rclone = (cost_cells(results, row, each) for each in ("cifscache", "rclone"))
        if any(ours):
            traffic = [results.cell(row.name, "cifscache", name) for name in TRAFFIC]
            costs.append([row.title, *traffic, *ours, *rclone])
    units = ["CPU s/GB", "CPU ms/file", "peak MB"]
    times = [
        [time_line(results, row, subjects) for row in rows if (row.name in LEADING_ROWS) == leads]
        for leads in (True, False)
    ]
    return "\n".join(
        [
            *(table(["Seconds", "runs", *subjects, "Targets"], lines) for lines in times if lines),
            table(["Cost", *TRAFFIC, *units, *(f"rclone {u}" for u in units)], costs),
            summary(results, rows, len(wanted) - len(rows)),
        ]
    )
