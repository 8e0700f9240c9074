"""Fixtures for tests through real mounts.

    def test_reads_back(share, relay, mount):
        data = share.write("file", 100_000)
        mnt = mount("actimeo=1")
        assert (mnt / "file").read_bytes() == data
        assert relay.counts().read_bytes == len(data)

Each pytest process shares one smbd among its tests. A test gets its own with
@pytest.mark.private_server("more = lines", "for = [global]"), and may then stop it.

CIFSCACHE_BACKEND=library runs the tests on that backend, without those marked `smb2`. Add
`-m library` for a quick choice of them.

CIFSCACHE_HABITS=windows, or another set of rig/habits.py, gives all servers and relays its habits.
Only the tests marked `habits` then run, without those marked `not_under` that set.
"""

import contextlib
import itertools
import os
import signal
import sys
import threading
import traceback

import pytest

from rig import Client, Mount, OrdinaryUser, Program, Relay, Server, system
from rig.habits import HABIT_SETS, habits_of_the_run
from rig.locker import Locker

TIME_LIMIT = 120
FULL_TIME_LIMIT = 1800
# Their quick tests get the marker `library`.
LIBRARY_FILES = {
    "test_appends.py",
    "test_metadata.py",
    "test_names.py",
    "test_other_clients.py",
    "test_read.py",
    "test_rename.py",
    "test_watch.py",
    "test_write.py",
    "test_writeback.py",
}
# Their quick tests get the marker `habits`.
HABITS_FILES = LIBRARY_FILES | {
    "test_calls_in_flight.py",
    "test_case_sensitive.py",
    "test_crash.py",
    "test_early_refusals.py",
    "test_hard_links.py",
    "test_holes.py",
    "test_laptop.py",
    "test_locks.py",
    "test_lost_writes.py",
    "test_model.py",
    "test_offline.py",
    "test_pins.py",
    "test_programs.py",
    "test_replaced_files.py",
    "test_restart.py",
    "test_snapshots.py",
    "test_staleness.py",
    "test_stumps.py",
    "test_succession.py",
    "test_undone_changes.py",
    "test_versions.py",
    "test_write_default.py",
    "test_writeback_problems.py",
    "test_xattrs.py",
}
# These files and tests get the marker `not_under`.
WATCHES = pytest.mark.not_under("nas", reason="needs the watch")
EXACT_TIMES = pytest.mark.not_under("nas", reason="needs exact times")
COUNTS = pytest.mark.not_under("windows", "cluster", reason="counts requests, which get repeated")
NOT_UNDER = {
    "test_watch.py": WATCHES,
    "test_a_mount_starts_from_its_cache_and_goes_online_by_itself": WATCHES,
    "test_idle_pins_cost_nothing_under_a_watch": WATCHES,
    "test_listing_and_writing_ask_for_no_attribute": WATCHES,
    "test_nothing_hangs_if_the_daemon_dies_in_an_invalidation": WATCHES,
    "test_attributes_are_the_servers": EXACT_TIMES,
    "test_times_survive_close_and_upload": EXACT_TIMES,
    "test_a_cached_tree_costs_one_listing_for_each_folder": COUNTS,
    "test_a_server_that_cannot_copy_gets_the_bytes": COUNTS,
    "test_a_search_path_costs_few_requests": COUNTS,
    "test_stats_of_a_stale_folder_share_one_listing": COUNTS,
    "test_a_burst_of_their_changes_does_not_overflow_the_watch": WATCHES,
    "test_they_rename_a_file_that_we_hold": pytest.mark.not_under(
        "windows", "cluster", "nas", reason="needs the whole read to be served before the rename"
    ),
}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_configure():
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.environ.setdefault("G_SLICE", "always-malloc")
    os.umask(0o022)
    # A shell's background job ignores SIGINT, and so would every program that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    if item.path.name in LIBRARY_FILES and not item.get_closest_marker("full"):
        item.add_marker("library")
    if item.path.name in HABITS_FILES and not item.get_closest_marker("full"):
        item.add_marker("habits")
    if item.path.name == "test_appends.py" and hasattr(item, "callspec"):
        if "nowatch" not in item.callspec.params.get("options", "nowatch"):
            item.add_marker(WATCHES)
    for name in {item.path.name, item.originalname} & NOT_UNDER.keys():
        item.add_marker(NOT_UNDER[name])


def runs_under(item, habits):
    exceptions = list(item.iter_markers("not_under"))
    assert all(mark.kwargs.get("reason") for mark in exceptions), f"{item.nodeid} gives no reason"
    return item.get_closest_marker("habits") and not any(habits in mark.args for mark in exceptions)


def pytest_collection_modifyitems(config, items):
    unwanted = set() if config.getoption("--full") else {"full"}
    if os.environ.get("CIFSCACHE_SANITIZER", "none") != "none":
        unwanted.add("plain")
    if os.environ.get("CIFSCACHE_BACKEND") == "library":
        unwanted.add("smb2")
    dropped = [item for item in items if unwanted & {mark.name for mark in item.iter_markers()}]
    if habits := os.environ.get("CIFSCACHE_HABITS"):
        if habits not in HABIT_SETS:
            raise pytest.UsageError(f"CIFSCACHE_HABITS must be one of {', '.join(HABIT_SETS)}")
        dropped += [item for item in items if item not in dropped and not runs_under(item, habits)]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def marker_arguments(request, name):
    return [argument for marker in request.node.iter_markers(name) for argument in marker.args]


@pytest.fixture
def tmp_path():
    """The test's own folder. Whatever is mounted below it is unmounted in the end."""
    with system.scratch_folder() as folder:
        yield folder


@pytest.fixture(autouse=True)
def time_limit(request, tmp_path):
    """Fails a test that overruns. No signal frees a call stuck in FUSE, so mounts are aborted."""
    default = FULL_TIME_LIMIT if request.node.get_closest_marker("full") else TIME_LIMIT
    seconds = [*marker_arguments(request, "time_limit"), default][0]
    finished = threading.Event()
    stuck_at = []
    main = threading.main_thread().ident

    def interrupt(*_):
        if not finished.is_set():
            pytest.fail(f"still running after {seconds} s")

    def guard():
        if not finished.wait(seconds):
            stuck_at.extend(traceback.format_stack(sys._current_frames()[main], limit=8))
            signal.pthread_kill(main, signal.SIGUSR2)
            while not finished.wait(1):
                system.force_unmount(tmp_path)

    signal.signal(signal.SIGUSR2, interrupt)
    threading.Thread(target=guard, daemon=True).start()
    yield
    finished.set()
    assert not stuck_at, f"the test overran its {seconds} s at:\n{''.join(stuck_at)}"


@pytest.fixture
def habits(request):
    """Those of this test's servers and relays. Parametrise it indirectly with the name of a set."""
    return HABIT_SETS[request.param] if hasattr(request, "param") else habits_of_the_run()


@pytest.fixture(scope="session")
def shared_server():
    assert os.geteuid() == 0, "these tests need root: use tests/run"
    with system.scratch_folder() as folder:
        with contextlib.closing(Server(folder, habits_of_the_run().conf)) as server:
            yield server.start()


@pytest.fixture
def make_server(tmp_path, habits):
    """make_server(*conf_lines) starts one more smbd."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:

        def make(*conf, **options):
            server = Server(tmp_path / f"smbd{next(numbers)}", [*habits.conf, *conf], **options)
            stack.callback(server.close)
            return server.start()

        yield make


@pytest.fixture
def server(request, make_server, habits):
    if request.node.get_closest_marker("private_server") or habits.conf != habits_of_the_run().conf:
        return make_server(*marker_arguments(request, "private_server"))
    return request.getfixturevalue("shared_server")


@pytest.fixture
def share(request, server, tmp_path):
    """An empty share, with the lines of @pytest.mark.share_conf(...)."""
    (tmp_path / "share").mkdir()
    share = server.add_share(tmp_path / "share", marker_arguments(request, "share_conf"))
    yield share
    server.remove_share(share)


@pytest.fixture
def make_relay(habits):
    """make_relay(server, link="direct") starts one more relay."""
    with contextlib.ExitStack() as stack:

        def make(server, *arguments, **options):
            relay = Relay(server.port, *arguments, **options)
            stack.callback(relay.close)
            habits.teach(relay)
            return relay

        yield make


@pytest.fixture
def relay(server, make_relay):
    """The link that mounts use, without limit or delay until set_link()."""
    return make_relay(server)


@pytest.fixture
def make_client(server, share):
    """make_client(port=None) gives a Client of the share's folder, by default past the relay."""
    for_guests = server.add_share(share.path, [*share.conf, "guest ok = yes", "force user = root"])
    with contextlib.ExitStack() as stack:
        stack.callback(server.remove_share, for_guests)
        yield lambda port=None: stack.enter_context(Client(for_guests, port))


@pytest.fixture
def ordinary_user(tmp_path):
    with contextlib.closing(OrdinaryUser(tmp_path / "user")) as user:
        yield user


@pytest.fixture
def program():
    """Another process, to hold files open while the test starts programs."""
    program = Program()
    yield program
    program.end()


@pytest.fixture
def lockers():
    """lockers(path) gives another process that has opened the file, and can lock it."""
    with contextlib.ExitStack() as stack:

        def start(path, flags=os.O_RDWR):
            locker = Locker()
            stack.callback(locker.end)
            locker.open(path, flags)
            return locker

        yield start


@pytest.fixture
def mount(request, share, relay, tmp_path):
    """mount(*options) gives a running Mount of `share` through `relay`, with a cache of its own.

    Keywords: share=, relay=, start=False, and those of Mount.
    """
    for name in {"ordinary_user", "program", "lockers"} & set(request.fixturenames):
        request.getfixturevalue(name)  # so that it outlasts the mounts
    mounts = []
    relays = {relay}

    def make(*options, share=share, relay=relay, start=True, **keywords):
        folder = tmp_path / f"mount{len(mounts) + 1}"
        mounts.append(Mount(share, relay.port, folder, *filter(None, options), **keywords))
        relays.add(relay)
        return mounts[-1].start() if start else mounts[-1]

    yield make
    with contextlib.ExitStack() as stack:
        for each in mounts:
            stack.callback(lambda m=each: print(m.log(everything=True), end="", file=sys.stderr))
            stack.callback(each.close)
        for each in relays:
            # A daemon with pending writes should not wait for a link that the test left broken.
            with contextlib.suppress(ValueError):
                each.set_link("direct")
                each.resume()
    problems = [problem for each in mounts for problem in each.problems()]
    assert not problems, "\n".join(problems)
