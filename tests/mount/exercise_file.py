"""exercise_file.py FILE MODEL SEED STEPS: does the same random things to two equal files.

It is a program of its own because a page fault that hangs would stop every thread of pytest.
"""

import mmap
import os
import random
import sys
import time

LARGEST = 900_000


class File:
    """Each operation takes an offset and some bytes, of which a read uses only the length."""

    def __init__(self, path):
        self.path = path
        self.fd = os.open(path, os.O_RDWR)

    def read(self, offset, data):
        return os.pread(self.fd, len(data), offset)

    def read_uncached(self, offset, data):
        os.posix_fadvise(self.fd, 0, 0, os.POSIX_FADV_DONTNEED)
        return self.read(offset, data)

    def write(self, offset, data):
        return os.pwrite(self.fd, data, offset)

    def append(self, _offset, data):
        with open(self.path, "ab") as file:
            return file.write(data[: max(LARGEST - self.size(), 0)])

    def truncate(self, offset, _data):
        os.ftruncate(self.fd, offset)

    def map_read(self, offset, data):
        if offset >= self.size():
            return None
        with mmap.mmap(self.fd, 0) as mapping:
            return mapping[offset : offset + len(data)]

    def map_write(self, offset, data):
        os.ftruncate(self.fd, max(self.size(), offset + len(data)))
        with mmap.mmap(self.fd, 0) as mapping:
            mapping[offset : offset + len(data)] = data
            if data[0] % 2:
                mapping.flush()

    def copy_within(self, offset, data):
        length = min(len(data), offset, self.size())
        done = 0
        while done < length:
            done += os.copy_file_range(self.fd, self.fd, length - done, done, offset + done)

    def sync(self, _offset, _data):
        os.fsync(self.fd)

    def reopen(self, _offset, data):
        os.close(self.fd)
        if data[0] < 40:
            time.sleep(0.02)  # so that an upload ends now and then
        if data[0] % 4 == 0:
            os.rename(self.path, self.path + ".away")
            os.rename(self.path + ".away", self.path)
        self.fd = os.open(self.path, os.O_RDWR | (os.O_TRUNC if data[0] > 240 else 0))

    def size(self):
        return os.fstat(self.fd).st_size


def main(path, model_path, seed, steps):
    generator = random.Random(int(seed))
    file, model = File(path), File(model_path)
    operations = ["write", "read_uncached"] * 3 + ["read", "append", "truncate", "map_read"]
    operations += ["map_write", "copy_within", "sync", "reopen"]
    for step in range(int(steps)):
        name = generator.choice(operations)
        unit = generator.choice([1, 1, 4096, 65536])
        offset = generator.randrange(generator.choice([140_000, LARGEST])) // unit * unit
        length = generator.randrange(generator.choice([100, 10_000, 200_000])) // unit * unit + unit
        data = generator.randbytes(length)
        where = f"seed {seed}, step {step}: {name} of {length} bytes at {offset}"
        assert getattr(file, name)(offset, data) == getattr(model, name)(offset, data), where
        assert file.size() == model.size(), where
    os.close(file.fd)


if __name__ == "__main__":
    main(*sys.argv[1:])
