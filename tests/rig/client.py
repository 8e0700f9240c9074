"""A bare SMB2 client, for what smbclient cannot do: choose an open's rights, and send compounds."""

import socket
import struct
import uuid
from typing import NamedTuple

NEGOTIATE, SESSION_SETUP, TREE_CONNECT, CREATE, CLOSE = 0, 1, 3, 5, 6
READ, WRITE, LOCK, QUERY_DIRECTORY, CHANGE_NOTIFY = 8, 9, 10, 14, 15
READ_DATA, WRITE_DATA, DELETE = 1, 2, 0x10000
OPEN, OPEN_IF, OVERWRITE_IF = 1, 3, 5
PENDING, FILE_LOCK_CONFLICT, INTERNAL_ERROR = 0x103, 0xC0000054, 0xC00000E5
PREVIOUS = b"\xff" * 16  # the handle of the part before

_HEADER = struct.Struct("<4sHHIHHIIQIIQ16x")
_RELATED = 4
_NTLM_ANONYMOUS = 0xA01


class Reply(NamedTuple):
    command: int
    status: int
    body: bytes

    @property
    def handle(self):
        return self.body[64:80]


def create(name, access=READ_DATA, disposition=OPEN, qfid=False, shares=7):
    """`shares` has the bits 1, 2 and 4 for reading, writing and deleting."""
    path = name.replace("/", "\\").encode("utf-16-le")
    padded = path + bytes(8 - len(path) % 8)
    context = struct.pack("<IHH8x4s4x", 0, 16, 4, b"QFid") if qfid else b""
    fixed = struct.pack("<H2xI16xIIIII", 57, 2, access, 0, shares, disposition, 0)
    places = struct.pack("<HHII", 120, len(path), qfid and 120 + len(padded), len(context))
    return CREATE, fixed + places + padded + context


def close(handle=PREVIOUS):
    return CLOSE, struct.pack("<H6x16s", 24, handle)


def read(size, handle=PREVIOUS):
    return READ, struct.pack("<H2xIQ16s17x", 49, size, 0, handle)


def write(data, offset=0, handle=PREVIOUS):
    return WRITE, struct.pack("<HHIQ16s16x", 49, 112, len(data), offset, handle) + data


def lock(handle, offset, length):
    """Exclusive, and without waiting."""
    return LOCK, struct.pack("<HH4x16sQQI4x", 48, 1, handle, offset, length, 0x12)


def entries(handle=PREVIOUS, size=65536):
    return QUERY_DIRECTORY, struct.pack("<HB5x16sHHI2s", 33, 37, handle, 96, 2, size, b"*")


def notify(handle):
    return CHANGE_NOTIFY, struct.pack("<HHI16sI4x", 32, 1, 4096, handle, 3)


class Client:
    """An anonymous session, which needs no cryptography, on a share that admits guests."""

    def __init__(self, share, port=None):
        self.socket = socket.create_connection(("127.0.0.1", port or share.server.port), 30)
        self._next_id = self._session = self._tree = 0
        # smbd hands all connections with one GUID to one process, and now and then loses one.
        guid = uuid.uuid4().bytes
        self.ask((NEGOTIATE, struct.pack("<HHH6x16s8xH", 36, 1, 1, guid, 0x210)))
        for token in (
            struct.pack("<8sII16x", b"NTLMSSP", 1, _NTLM_ANONYMOUS),
            struct.pack("<8sI48xI", b"NTLMSSP", 3, _NTLM_ANONYMOUS),
        ):
            self.ask((SESSION_SETUP, struct.pack("<HxB8xHH8x", 25, 1, 88, len(token)) + token))
        path = share.unc.replace("/", "\\").encode("utf-16-le")
        (reply,) = self.ask((TREE_CONNECT, struct.pack("<H2xHH", 9, 72, len(path)) + path))
        assert reply.status == 0, hex(reply.status)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *requests):
        """Sends one message, of related parts."""
        frame = b""
        for number, (command, body) in enumerate(requests, 1):
            more = number < len(requests)
            body += bytes(-len(body) % 8 * more)
            chain = (_RELATED * (number > 1), (_HEADER.size + len(body)) * more)
            ids = (self._next_id, 0, self._tree, self._session)
            frame += _HEADER.pack(b"\xfeSMB", _HEADER.size, 1, 0, command, 2048, *chain, *ids)
            frame += body
            self._next_id += 1
        self.socket.sendall(struct.pack(">I", len(frame)) + frame)

    def _take(self, size):
        data = b""
        while len(data) < size:
            if not (piece := self.socket.recv(size - len(data))):
                raise ConnectionResetError
            data += piece
        return data

    def receive(self):
        """The replies of the next frame that has final ones."""
        replies = []
        while not replies:
            frame = self._take(int.from_bytes(self._take(4), "big"))
            while frame:
                _, _, _, status, command, _, _, size, _, _, tree, session = _HEADER.unpack_from(
                    frame
                )
                if command in (SESSION_SETUP, TREE_CONNECT):
                    self._session, self._tree = session, tree
                size = size or len(frame)
                if status != PENDING:
                    replies.append(Reply(command, status, frame[_HEADER.size : size]))
                frame = frame[size:]
        return replies

    def ask(self, *requests):
        self.send(*requests)
        replies = []
        while len(replies) < len(requests):
            replies += self.receive()
        return replies

    def open(self, name, access=READ_DATA):
        (reply,) = self.ask(create(name, access))
        assert reply.status == 0, hex(reply.status)
        return reply.handle
