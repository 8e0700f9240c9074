"""Workloads and deployments that the tests and the benchmark share."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from .data import KB, MB, random_bytes
from .paths import ROOT
from .system import Background, accepts_connections, reserve_port, run, wait_until

LOADER = """import os, random, sys
names = sorted(os.listdir(sys.argv[1]))
random.Random(1).shuffle(names)
for name in names:
    open(f"{sys.argv[1]}/{name}", "rb").read()"""

# Each gets the data as $1, and an empty folder in RAM as $2.
COMMANDS = {
    "cat": 'cat "$1" >/dev/null',
    "tar": 'tar cf /dev/zero -C "${1%/*}" "${1##*/}"',
    "rsync": 'rsync -rt "$1/" "$2/copy"',
    "cp": 'cp -r "$1" "$2/copy"',
    "xargs": 'find "$1" -type f -print0 | xargs -0 cat >/dev/null',
    "grep": 'grep -r "no such text" "$1" || [[ $? == 1 ]]',
    "du": 'du -s "$1"',
    "shuffled": f"{sys.executable} -c '{LOADER}' \"$1\"",
    "numbered": 'cat "$1"/frame{0000..1925}.exr >/dev/null',
    "random": 'fio --name=random --filename="$1" --readonly --rw=randread --bs=4k --numjobs=4 '
    "--io_size=100M --invalidate=0",
}


def at_once(function, items):
    """function(item) for all items at the same time."""
    return [call.result() for call in [Background(function, item) for item in items]]


def export(server, mount):
    """Shares a mount with the smb.conf fragment that the project ships."""
    lines = map(str.strip, (ROOT / "contrib/samba/site-cache.conf").read_text().splitlines())
    return server.add_share(mount.path, [x for x in lines if not x.startswith(("[", "path"))])


_C_HEADERS = "errno fcntl math netdb pthread signal stdio stdlib string sys/stat time unistd"
_MODULES = "argparse asyncio decimal email.message http.client json logging sqlite3 tarfile"


def install_software(prefix):
    """Copies the system's Python and C compiler, with their symlinks and shared libraries."""
    prefix = Path(prefix)

    def install(path):
        path = Path(path).parent.resolve() / Path(path).name
        copy = prefix / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            shutil.copy2(path, copy)
        elif not copy.is_symlink():
            install(path.resolve())
            copy.symlink_to(os.path.relpath(path.resolve(), path.parent))

    source = prefix / "program.c"
    prefix.mkdir(parents=True)
    includes = "".join(f"#include <{name}.h>\n" for name in _C_HEADERS.split())
    source.write_text(includes + 'int main(void) { return puts("hello") < 0; }\n')
    headers = re.findall(r"/usr/\S+\.h", run("gcc", "-O1", "-M", source).stdout)
    cc1 = run("gcc", "-print-prog-name=cc1").stdout.strip()
    programs = ["/usr/bin/python3", "/usr/bin/gcc", cc1]
    libraries = re.findall(r"=> (\S+)", run("ldd", *programs).stdout)
    stdlib = Path("/usr/lib", Path(programs[0]).resolve().name)
    modules = [path for path in stdlib.rglob("*") if path.is_file() and path.suffix != ".a"]
    for path in programs + headers + libraries + modules:
        install(path)


def software_commands(prefix):
    """Commands that run what install_software() put at `prefix`, and print the same anywhere."""
    folders = [path.parent for path in Path("/usr/lib").glob("*/libc.so.6")]
    env = ["env", "LD_LIBRARY_PATH=" + ":".join(f"{prefix}{folder}" for folder in folders)]
    script = (
        f"import sys, {', '.join(_MODULES.split())}\n"
        "assert json.__file__.startswith(sys.argv[1])\n"
        "print(json.dumps(str(decimal.Decimal(1) / 7)))"
    )
    gcc = [f"{prefix}/usr/bin/gcc", f"--sysroot={prefix}", "-O1", "-S", "-o", "-"]
    return {
        "python": [*env, f"{prefix}/usr/bin/python3", "-IBc", script, str(prefix)],
        "gcc": [*env, *gcc, f"{prefix}/program.c"],
    }


def encode_symlinks(top):
    """Turns each symlink below `top` into the file that stands for it under mfsymlinks."""
    for path in [path for path in Path(top).rglob("*") if path.is_symlink()]:
        target = os.readlink(os.fsencode(path))
        digest = hashlib.md5(target).hexdigest().encode()
        path.unlink()
        path.write_bytes((b"XSym\n%04d\n%s\n%s\n" % (len(target), digest, target)).ljust(1067))
        os.utime(path, (0, time.time() - 3600))


_NGINX = """\
daemon off; user root; worker_processes 1; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root {root}; }}
}}
"""
_WRK = """\
local paths, at = {{{paths}}}, 0
request = function()
    at = at % #paths + 1
    return wrk.format("GET", paths[at])
end
"""


@contextlib.contextmanager
def nginx(root, folder):
    """Serves `root` on loopback, and gives the URL."""
    with reserve_port() as reservation:
        port = reservation.getsockname()[1]
        Path(folder, "nginx.conf").write_text(_NGINX.format(port=port, root=root))
        with subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as web:
            try:
                wait_until(lambda: accepts_connections(port), what="nginx listens")
                yield f"http://127.0.0.1:{port}"
            finally:
                web.terminate()


def wrk(url, names, folder, seconds):
    """Asks for the files in turn, and returns the requests answered each second."""
    script = Path(folder, "wrk.lua")
    script.write_text(_WRK.format(paths=",".join(f'"/{name}"' for name in names)))
    report = run("wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout=60s", "-s", script, url).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])


HEADER = 128 * KB


def make_library(top, count):
    """Large, sparse files that each begin with a header of their own. Returns the headers."""
    Path(top).mkdir(parents=True)
    headers = {f"film{number:03}.mkv": random_bytes(HEADER, number) for number in range(count)}
    for name, header in headers.items():
        Path(top, name).write_bytes(header)
        os.truncate(Path(top, name), 700 * MB)
        os.utime(Path(top, name), (0, time.time() - 3600))
    return headers


def scan_headers(top):
    headers = {}
    for name in sorted(os.listdir(top)):
        with open(Path(top, name), "rb") as film:
            headers[name] = film.read(HEADER)
    return headers
