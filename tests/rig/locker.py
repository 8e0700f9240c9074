"""A process that locks a file for a test."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
from functools import partial

if __package__:
    from .program import Program, fallocate, serve
else:
    from program import Program, fallocate, serve

SHARED, EXCLUSIVE, UNLOCKED = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK
_FLOCK = struct.Struct("hhqqi4x")


class Locker(Program):
    """Has the methods of _File, which run in a process of their own."""

    def __init__(self):
        super().__init__(__file__)


def _is_granted(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        if error.errno == errno.EAGAIN:
            return False
        raise
    return True


class _File:
    getpid = staticmethod(os.getpid)

    def open(self, path, flags):
        self.path = path
        self.fd = os.open(path, flags)

    def __getattr__(self, function):
        return partial(getattr(os, function), self.fd)

    def fallocate(self, *arguments):
        fallocate(self.fd, *arguments)

    def create(self, path):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT))

    def close_another(self):
        os.close(os.open(self.path, os.O_RDWR))

    def reopen_leaving_a_mapping(self):
        """The mapping keeps the first open file alive after its descriptor is closed."""
        libc = ctypes.CDLL(None)  # the mmap module would keep a descriptor
        libc.mmap.restype = ctypes.c_void_p
        address = libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, self.fd, 0)
        self.unmap = partial(libc.munmap, ctypes.c_void_p(address), 1)
        os.close(self.fd)
        self.fd = os.open(self.path, os.O_RDONLY)

    def _fcntl(self, command, kind, start, length):
        return fcntl.fcntl(self.fd, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))

    def lock(self, kind, start, length, waits=False):
        command = fcntl.F_SETLKW if waits else fcntl.F_SETLK
        return _is_granted(self._fcntl, command, kind, start, length)

    def lock_description(self, kind, start, length):
        return _is_granted(self._fcntl, fcntl.F_OFD_SETLK, kind, start, length)

    def test(self, kind, start, length):
        """The kind, start, length and pid of a lock in the way."""
        kind, _, *rest = _FLOCK.unpack(self._fcntl(fcntl.F_GETLK, kind, start, length))
        return (kind, *rest)

    def flock(self, kind):
        operation = {SHARED: fcntl.LOCK_SH, EXCLUSIVE: fcntl.LOCK_EX, UNLOCKED: fcntl.LOCK_UN}[kind]
        return _is_granted(fcntl.flock, self.fd, operation | fcntl.LOCK_NB)


if __name__ == "__main__":
    serve(_File())
