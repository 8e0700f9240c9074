"""A process that holds files open for a test.

Each child of pytest closes its copies of pytest's descriptors, and on a mount every close is a
flush. A Program's files stay untouched while the test runs smbclient or starts a server.
"""

import ctypes
import os
import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

KEEP_SIZE = 1
PUNCH_HOLE = 2 | KEEP_SIZE
ZERO_RANGE = 16


def fallocate(fd, mode, offset, length):
    """Python's own call has no mode, and hides a refusal by writing zeros."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.fallocate(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Program:
    """program.write(fd, data) is os.write(fd, data) over there, and so for all functions of os."""

    def __init__(self, script=__file__):
        self._process = subprocess.Popen(
            [sys.executable, "-EBS", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def __getattr__(self, function):
        return partial(self._call, function)

    def _call(self, function, *arguments):
        arguments = [
            os.fspath(each) if isinstance(each, os.PathLike) else each for each in arguments
        ]
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        result = pickle.load(self._process.stdout)
        if isinstance(result, OSError):
            raise result
        return result

    def end(self):
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


def serve(target):
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = getattr(target, function)(*arguments)
        except OSError as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(SimpleNamespace(**vars(os), fallocate=fallocate))
