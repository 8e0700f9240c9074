"""Each rule of .ci/rooms catches a violation in a scratch tree."""

import pytest

from rig import ROOT, run, write_file

ALLOWED = """\
#include <stdio.h>
#include "cifscache/fs.h"
#include "core/core.h"
#include "private.h"
/*
#include "read/read.h"
extern int in_a_comment(void);
 */
static int later(void);
typedef int callback(void);
unsigned int (*pointer)(void);

int defined_here(int value)
{
    g_autoptr(Node) node = find("extern int in_a_string(void);");
    if (value)
        call(value);
    else
        call(0);
    return later();
}
"""

TREE = {
    "include/cifscache/fs.h": "",
    "src/fs/core/core.h": "",
    "src/fs/core/private.h": "",
    "src/fs/core/timer_private.h": "",
    "src/fs/tree/private.h": "",
    "src/fs/tree/node.c": ALLOWED,
    "src/fs/read/read.h": "",
    "src/worker/samba/login.c": "extern int level;\nint samba_call(void);\n",
    **{f"src/base/file{number}.c": "" for number in range(20)},
}


def check(top, files):
    for name, text in files.items():
        write_file(top / name, text)
    return run(ROOT / ".ci/rooms", top, check=False)


def test_a_tree_that_keeps_the_rules_passes(tmp_path):
    result = check(tmp_path, TREE)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("src/fs/tree/a.c", '\n#include "read/read.h"', "a.c:2: read/read.h belongs to src/fs/"),
        ("src/fs/tree/a.h", '#include "../read/read.h"', "which is above src/fs/tree"),
        ("src/journal/a.c", '#include "cifscache/fs.h"', "which is above src/journal"),
        ("src/journal/a.c", "#include <cifscache/fs.h>", "which is above src/journal"),
        ("include/cifscache/log.h", '#include "cifscache/fs.h"', "which is above src/base"),
        ("src/fs/tree/a.c", '#include "core/private.h"', "is private to src/fs/core"),
        ("src/fs/tree/a.c", '#include "core/timer_private.h"', "is private to src/fs/core"),
        ("src/fs/tree/a.c", '#include "missing.h"', "cannot find missing.h"),
        ("src/fs/attic/a.c", "", "src/fs/attic: not listed in ROOMS"),
        ("include/cifscache/new.h", "", "new.h: not listed in OWNERS"),
        ("src/base/file20.c", "", "src/base: 21 C files"),
        ("src/disk/a.c", "extern int counter;", "an extern declaration"),
        ("src/disk/a.c", "\nstruct node *find(int a,\n int b);", "a.c:2: the prototype of find"),
        ("src/disk/a.c", "G_GNUC_PRINTF(1, 2) void say(char *, ...);", "the prototype of say"),
        ("src/disk/a.c", "void f(void)\n{\n    int inner(void);\n}", "the prototype of inner"),
    ],
)
def test_a_violation_is_reported(tmp_path, name, text, complaint):
    result = check(tmp_path, TREE | {name: text})
    assert result.returncode == 1
    (line,) = result.stdout.splitlines()
    assert complaint in line
