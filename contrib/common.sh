# shellcheck shell=bash
# What quickstart, tests/run, tests/benchmark and CI share. Source it.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/sbin:/sbin
# shellcheck disable=SC2034
rig_programs=(src/cmd/{cifscache-mount,cifscachectl} src/worker/cifscache-worker tests/relay/relay)

# configure DIR [MESON OPTION...]
configure() {
    local wanted="${*:2}" output again=()
    if [[ -f $1/build.ninja ]]; then
        [[ $(cat "$1/options" 2>/dev/null) != "$wanted" ]] || return 0
        again=(--reconfigure)
    fi
    if ! output=$(meson setup "${again[@]}" "$1" "$top" "${@:2}" 2>&1); then
        echo "$output" >&2
        return 1
    fi
    echo "$wanted" >"$1/options"
}

# compile DIR [TARGET...]: shows progress on a terminal, and otherwise only what went wrong.
compile() {
    local output
    if [[ -t 1 ]]; then
        ninja -C "$@"
    elif ! output=$(ninja -C "$@"); then
        grep -v '^\[' <<<"$output" >&2
        return 1
    fi
}

# rig_python ARGUMENT...: the system's Python, as root, with tests/ on its path.
rig_python() {
    local name command=(env "PATH=$PATH" "PYTHONPATH=$top/tests" PYTHONDONTWRITEBYTECODE=1)
    for name in "${!CIFSCACHE_@}" ASAN_OPTIONS UBSAN_OPTIONS TSAN_OPTIONS G_SLICE CI; do
        [[ -z ${!name-} ]] || command+=("$name=${!name}")
    done
    ((EUID == 0)) || command=(sudo "${command[@]}")
    "${command[@]}" /usr/bin/python3 "$@"
}
