"""The README's chart: one group of bars for each headline row, each group to its own scale."""

from html import escape

from .report import figure

HEADLINES = {
    "big-cold-longfat": ("Read 200 MB, first time", "1 Gbit/s, 20 ms"),
    "big-hot-lan": ("Read 200 MB after a remount", "1 Gbit/s, 0.5 ms"),
    "twig-cold-wan": ("Read 1,926 files, first time", "100 Mbit/s, 20 ms"),
    "twig-hot-wan": ("Read 1,926 files after a remount", "100 Mbit/s, 20 ms"),
    "tree-cold-lan": ("Read 19,258 files, first time", "1 Gbit/s, 0.5 ms"),
    "untar-wan-writeback-uploaded": ("Write 1,926 files, with writeback", "100 Mbit/s, 20 ms"),
}
COLOURS = {"cifscache": "#0969da", "rclone": "#8c959f", "smbclient": "#c4cbd3"}
WIDTH, BAR_START, BAR_LENGTH, LINE = 760, 360, 335, 19


def text(x, y, content, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(content)}</text>'


def svg(results):
    parts = [text(16, 26, "Seconds; shorter is better", 'fill="#59636e"')]
    y = 44
    for row, (work, link) in HEADLINES.items():
        times = {name: results.medians(row, name).get("seconds") for name in COLOURS}
        times = {name: time for name, time in times.items() if time}
        if "cifscache" not in times:
            continue
        parts.append(text(16, y + 12, work, 'font-weight="600"'))
        parts.append(text(16, y + 12 + LINE, link, 'fill="#59636e"'))
        for line, (name, time) in enumerate(times.items()):
            top = y + line * LINE
            length = max(2, BAR_LENGTH * time / max(times.values()))
            weight = 'font-weight="600"' if name == "cifscache" else ""
            parts += [
                text(BAR_START - 8, top + 12, name, f'text-anchor="end" {weight}'),
                f'<rect x="{BAR_START}" y="{top}" width="{length:.1f}" height="15" rx="2" '
                f'fill="{COLOURS[name]}"/>',
                text(BAR_START + length + 6, top + 12, figure(time), weight),
            ]
        y += max(2, len(times)) * LINE + 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
            f'viewBox="0 0 {WIDTH} {y}" font-family="sans-serif" font-size="13" fill="#1f2328">',
            "<title>cifscache beside rclone and smbclient</title>",
            '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
            *parts,
            "</svg>\n",
        ]
    )
