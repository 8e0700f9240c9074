"""The stored results, and the Markdown tables made of them."""

import json
import statistics

from .harness import Target, measured

PEERS = ("rclone", "smbclient", "cache=none", "local")
PEAK_MEMORY = Target("MB at the peak", measured("peak_mb"), 250)
TRAFFIC = ("requests", "messages", "connections")
DETAILS = {
    "requests": "requests",
    "messages": "messages",
    "fetched_mb": "MB sent",
    "connections": "connections",
    "server_cpu": "CPU s on the server",
    "requests_a_second": "requests/s",
    "index_mb": "MB on disk",
    "indexing_mb": "MB of memory after indexing",
}


class Results:
    """The runs of each subject of each row, in a JSON file."""

    def __init__(self, path):
        self._path = path
        self._rows = json.loads(path.read_text()) if path.exists() else {}

    def store(self, row, subject, runs):
        self._rows.setdefault(row, {})[subject] = runs
        self._path.write_text(json.dumps(self._rows, indent=1) + "\n")

    def medians(self, row, subject):
        """Empty for what has not been measured."""
        runs = self._rows.get(row, {}).get(subject, [{}])
        return {
            measure: (max if measure in WORST else statistics.median)(run[measure] for run in runs)
            for measure in runs[0]
        }

    def verdicts(self, row):
        """(met, text) for each target; `met` is None where a figure is missing."""

        def lookup(subject, other=None):
            return self.medians(other or row.name, subject)

        for target in row.targets:
            yield verdict(target, lookup)
        if "peak_mb" in lookup("cifscache") and not verdict(PEAK_MEMORY, lookup)[0]:
            yield verdict(PEAK_MEMORY, lookup)


# What must never happen counts if it happens in any run.
WORST = ("reads", "stalls", "peak_mb", "evicted_mb")


def figure(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def verdict(target, lookup):
    upper = target.at_most is not None
    limit = f"≤ {target.at_most:g}" if upper else f"≥ {target.at_least:g}"
    try:
        value = target.value(lookup)
    except KeyError:
        return None, f"{target.unit} {limit}: not measured"
    met = value <= target.at_most if upper else value >= target.at_least
    return met, f"{figure(value)} {target.unit} ({limit}, {'met' if met else '**missed**'})"


def table(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    return "".join("| " + " | ".join(c.replace("|", r"\|") for c in x) + " |\n" for x in lines)


def details(results, row):
    for subject in row.subjects:
        medians = results.medians(row.name, subject)
        if medians and row.details:
            parts = [f"{figure(medians[name])} {DETAILS[name]}" for name in row.details]
            yield f"{subject}: {', '.join(parts)}"


def time_line(results, row):
    times = [results.medians(row.name, each).get("seconds") for each in ("cifscache", *PEERS)]
    notes = [text for _, text in results.verdicts(row)] + list(details(results, row))
    return [row.title, *map(figure, times), "; ".join(notes)]


def cost_cells(medians):
    if "cpu" not in medians or "bytes" not in medians:
        return ["", "", ""]
    a_file = medians["cpu"] * 1000 / medians["files"] if medians["files"] > 1 else None
    a_gigabyte = medians["cpu"] * 1e9 / medians["bytes"]
    return [figure(a_gigabyte), figure(a_file), figure(medians["peak_mb"])]


def markdown(results, rows):
    rows = [row for row in rows if results.medians(row.name, "cifscache")]
    costs = []
    for row in rows:
        ours, rclone = (results.medians(row.name, each) for each in ("cifscache", "rclone"))
        if any(cost_cells(ours)):
            traffic = [figure(ours[name]) for name in TRAFFIC]
            costs.append([row.title, *traffic, *cost_cells(ours), *cost_cells(rclone)])
    units = ["CPU s/GB", "CPU ms/file", "peak MB"]
    met = [met for row in rows for met, _ in results.verdicts(row)]
    return "\n".join(
        [
            table(
                ["Seconds", "cifscache", *PEERS, "Targets"], [time_line(results, r) for r in rows]
            ),
            table(["Cost", *TRAFFIC, *units, *(f"rclone {u}" for u in units)], costs),
            f"Targets: {met.count(True)} met, {met.count(False)} missed, "
            f"{met.count(None)} not measured.",
        ]
    )
