"""Rows for the round trips of one small change, in the default mode, over the far link."""

import shutil
from functools import partial

from rig import run, write_file

from .harness import Row, Target, measured, seconds, shell

COUNT = 6


def each(command):
    return f"for n in {{1..{COUNT}}}; do {command}; done"


# Name: title, the most round trips, and a script that runs in the folder with the sources as $2.
CHANGES = {
    "new": ("echo > new", 2.5, each("echo text $n >new$n")),
    "overwrite": ("echo > existing", 2.5, each("echo text $n >old$n")),
    "append": ("echo >> existing", 2.5, each("echo text $n >>old$n")),
    "cp": ("cp -p of 5 kB", 2.5, each('cp -p "$2/copy$n" .')),
    "replace": (
        "write a temporary file, mv it over the old one",
        3.5,
        each("echo text $n >draft$n; mv draft$n old$n"),
    ),
    "mv": ("mv", 1.5, each("mv old$n new$n")),
    "rm": ("rm", 1.5, each("rm old$n")),
    "mkdir": ("mkdir", 1.5, each("mkdir new$n")),
    "rmdir": ("rmdir", 1.5, each("rmdir empty$n")),
    "sqlite": ("a SQLite commit", 10, each('sqlite3 db "insert into rows values ($n)"')),
    "rsync": ("rsync -rt, a file", 5, 'rsync -rt "$2/" .'),
}


def contents(folder):
    """The bytes of each file, and the mtime in seconds of those that were to keep theirs."""
    return {
        path.relative_to(folder): (
            path.is_file() and path.read_bytes(),
            path.name.startswith("copy") and int(path.stat().st_mtime),
        )
        for path in folder.rglob("*")
    }


def change(bench, script):
    """When the shell ends, the server's disk must hold what the script makes of a local folder."""
    script = f'cd "$1"; {script}'
    with bench.folder() as local:
        for number in range(1, COUNT + 1):
            write_file(local / f"sources/copy{number}", 5000)
            write_file(local / f"before/old{number}", 100)
            (local / f"before/empty{number}").mkdir()
        run("sqlite3", local / "before/db", "create table rows (number)")
        shutil.copytree(local / "before", local / "after")
        shell(script, local / "after", local / "sources")
        while True:
            with bench.empty_share() as share:
                shutil.copytree(local / "before", share / "folder")
                bench.relay.set_link("far")
                with bench.mount(share=share) as mount:
                    shell('ls -l "$1"', mount / "folder")
                    bench.relay.settle(0.5)
                    with bench.stopwatch(mount) as result:
                        shell(script, mount / "folder", local / "sources")
                    assert contents(share / "folder") == contents(local / "after")
            yield result


def trips(r):
    return seconds(r) / measured("rtt")(r) / COUNT


ROWS = [
    Row(
        f"change-{name}",
        f"{COUNT} × {title}, far",
        {"cifscache": partial(change, script=script)},
        [Target("trips each", trips, limit)],
        details=("messages",),
    )
    for name, (title, limit, script) in CHANGES.items()
]
