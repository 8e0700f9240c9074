"""Some statuses mean "try again", some an outage, and only some are a verdict on the account."""

import contextlib
import errno
import os

import pytest
import statuses
from operations import QUIET, assert_done, look_around, perform, prepare
from outages import LONG, SHORT
from statuses import named
from writing import both_modes, fails_with

from rig import ALWAYS, wait_until

try_again = pytest.mark.parametrize(**named("FILE_NOT_AVAILABLE", "SERVER_UNAVAILABLE"))


@pytest.mark.parametrize(
    **named(
        "SERVER_UNAVAILABLE",
        "TRUSTED_RELATIONSHIP_FAILURE",
        "NO_LOGON_SERVERS",
        "NETLOGON_NOT_STARTED",
    )
)
def test_a_login_that_the_server_cannot_check_is_an_outage(share, relay, mount, status):
    cached, other = share.write("cached", 100), share.write("other", 100)
    mnt = mount("actimeo=0", "noprefetch", LONG)
    assert (mnt / "cached").read_bytes() == cached
    relay.fail_logins(status)
    relay.reset()
    assert (mnt / "cached").read_bytes() == cached
    assert (mnt / "other").read_bytes() == other
    assert relay.counts().strikes == 1
    assert mnt.status()["state"] == "online"


@pytest.mark.parametrize(
    **named("LOGON_FAILURE", "ACCOUNT_DISABLED", "ACCOUNT_LOCKED_OUT", "PASSWORD_EXPIRED")
)
def test_a_verdict_on_the_account_is_not_tried_again(share, relay, mount, status):
    share.write("file", 100)
    mnt = mount("actimeo=0", LONG)
    relay.fail_logins(status, ALWAYS)
    relay.reset()
    for _ in range(3):
        with fails_with(errno.EACCES, errno.EKEYEXPIRED, errno.EKEYREVOKED):
            (mnt / "file").read_bytes()
    assert mnt.status()["state"] == "refused"
    assert relay.counts().strikes == 1


@try_again
@pytest.mark.parametrize("command", ["CREATE", "READ", "QUERY_DIRECTORY"])
def test_reading_is_tried_again(share, relay, mount, command, status):
    data = share.write("dir/file", 5000)
    mnt = mount(*QUIET, LONG)
    relay.fail_with(status, command, count=2)
    assert os.listdir(mnt / "dir") == ["file"]
    assert (mnt / "dir/file").read_bytes() == data
    assert relay.counts().strikes == 2


@both_modes
@pytest.mark.parametrize(
    ("operation", "command", "status"),
    [
        pytest.param(operation, command, getattr(statuses, name), id=f"{operation}-{command}")
        for operation, command, name in [
            ("create", "CREATE", "FILE_NOT_AVAILABLE"),
            ("create", "WRITE", "SERVER_UNAVAILABLE"),
            ("append", "WRITE", "SERVER_UNAVAILABLE"),
            ("large", "WRITE", "FILE_NOT_AVAILABLE"),
            ("fsync", "FLUSH", "SERVER_UNAVAILABLE"),
            ("mkdir", "CREATE", "SERVER_UNAVAILABLE"),
            ("replace", "SET_INFO", "SERVER_UNAVAILABLE"),
            ("unlink", "CREATE", "FILE_NOT_AVAILABLE"),
        ]
    ],
)
def test_a_change_is_tried_again(share, relay, mount, mode, operation, command, status):
    prepare(share)
    mnt = mount(mode, *QUIET, LONG, *["backend=smb2"] * (command == "FLUSH"))
    look_around(mnt)
    relay.fail_with(status, command)
    perform(mnt, operation)
    assert relay.counts().strikes == 1
    assert_done(mnt, operation)


def test_trying_again_ends_with_the_timeout(share, relay, mount):
    data = share.write("file", 5000)
    mnt = mount(*QUIET, SHORT)
    assert os.listdir(mnt) == ["file"]
    relay.fail_with(statuses.FILE_NOT_AVAILABLE, "CREATE", count=ALWAYS)
    with pytest.raises(OSError) as failure:
        (mnt / "file").read_bytes()
    assert failure.value.errno not in (errno.ENOENT, errno.EACCES)
    assert 2 < relay.counts().strikes < 500, "it tries again, with pauses"
    relay.resume()

    def reads():
        with contextlib.suppress(OSError):
            return (mnt / "file").read_bytes() == data

    wait_until(reads, 60, interval=0.1)
