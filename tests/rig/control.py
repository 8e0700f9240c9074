"""Asks a daemon for its status without starting cifscachectl, which tests would do all the time."""

import contextlib
import json
import re
import socket
from pathlib import Path


def _socket_names(point):
    table = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    devices = {fields[2] for fields in map(str.split, table) if fields[4] == point}
    sockets = Path("/proc/net/unix").read_text(errors="replace") if devices else ""
    return {name for each in devices for name in re.findall(rf"@(cifscache/{each}/\S+)", sockets)}


def ask_for_status(point):
    """None where only cifscachectl can find the daemon, or say what is wrong with it."""
    for name in _socket_names(point):
        with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(10)
            daemon.connect("\0" + name)
            with daemon.makefile("rb") as lines:
                greeting = json.loads(lines.readline())
                if greeting["mounted"] and greeting["mount_point"] == point:
                    daemon.sendall(b'{"command": "status"}\n')
                    answers = (each for each in map(json.loads, lines) if "errno" in each)
                    return next(answers, {}).get("result")
    return None
