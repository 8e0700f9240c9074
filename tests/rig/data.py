"""Seeded files and trees."""

import os
import random
import time
from pathlib import Path

KB = 1024
MB = 1024 * KB


def random_bytes(size, seed=0):
    generator = random.Random(seed)
    return b"".join(generator.randbytes(min(MB, size - at)) for at in range(0, size, MB))


def write_file(path, content, age=3600):
    """Writes bytes, text, or that many random bytes, making its folders. Returns the bytes.

    The file is dated `age` seconds back, since a mount distrusts one that has only just changed.
    """
    path = Path(path)
    if isinstance(content, int):
        content = random_bytes(content, os.fsencode(path.parent.name + path.name))
    elif isinstance(content, str):
        content = content.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if age:
        then = time.time_ns() - int(age * 1e9)
        os.utime(path, ns=(then, then))
    return content


def make_tree(top, folders=10, files=10, size=4 * KB, seed=0):
    """Nests folders of `files` files of about `size` bytes. Returns what read_tree() will."""
    generator = random.Random(seed)
    parents = [Path()]
    contents = {}
    for index in range(folders):
        folder = generator.choice(parents) / f"dir{index:03}"
        parents.append(folder)
        Path(top, folder).mkdir(parents=True)
        for number in range(files):
            name = str(folder / f"file{number:03}.dat")
            data = generator.randbytes(generator.randint(size // 2, size * 3 // 2))
            contents[name] = write_file(Path(top, name), data)
    return contents


def read_tree(top):
    """The bytes of each file below `top`, by relative path. A folder that fails to list raises."""

    def fail(error):
        raise error

    return {
        os.path.relpath(Path(folder, name), top): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(top, onerror=fail)
        for name in names
    }
