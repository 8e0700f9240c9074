#compdef cifscachectl

local curcontext=$curcontext state line
local -a commands common lists mounts

commands=(
    'status:the state of a mount, or of all'
    'ls:how much of each file is cached'
    'top:live rates, latencies and the busiest files'
    'check:try what the mount relies on against this server'
    'metrics:the counters, in Prometheus text format'
    'warm:fetch now, and return when done'
    'pin:warm, never evict, and keep current'
    'unpin:let pinned files be evicted again'
    'evict:drop the cached data'
    'refresh:distrust everything, and fetch again on use'
    'verify:check every checksum, and drop what fails'
    'sync:wait until the server has every change'
    'export:copy the refused and pending files'
    'discard:give up the changes that the server refuses'
    'conflicts:list the files that both sides have changed'
    'resolve:end conflicts'
    'snapshots:list the previous versions on the server'
    'restart:hand the mount to a new daemon'
    'events:follow a mount, one line for each event'
    'caches:list, export or remove what mounts have stored'
)
common=(
    '(-j --json)'{-j,--json}'[report in JSON]'
    '(-q --quiet)'{-q,--quiet}'[no progress and no summary]'
    '(- *)'{-h,--help}'[show the help]'
    '(- *)'{-V,--version}'[show the version]'
)
lists=(
    '*'{-F+,--from=}'[read more paths from a file]:list:_files'
    '(-0 --null)'{-0,--null}'[the paths in the list end in NUL]'
    '*:path:_files'
)

_arguments -C $common '1:command:->command' '*::operand:->operand' && return

if [[ $state == command ]]; then
    _describe command commands
    return
fi

_cifscachectl_mount() {
    mounts=(${(f)"$(findmnt --noheadings --list --output TARGET --types fuse.cifscache)"})
    compadd -a mounts || _files
}

case $words[1] in
check) _arguments $common '1:folder:_files -/' ;;
metrics | sync | events) _arguments $common '1:mount:_cifscachectl_mount' ;;
status) _arguments $common '1:mount:_cifscachectl_mount' '--check[fail unless you may leave]' ;;
restart)
    _arguments $common '1:mount:_cifscachectl_mount' '--replace[use no other options]' \
        '(-o --options)'{-o+,--options=}'[mount options to add]:options'
    ;;
resolve)
    _arguments $common '*:path:_files' '(--theirs --both)--ours[our version replaces theirs]' \
        '(--ours --both)--theirs[our version is deleted]' '(--ours --theirs)--both[both stay]'
    ;;
caches)
    _arguments $common '*:name or folder:_files -/' '--remove[remove it]' \
        '--export=[copy its pending files]:destination:_files -/'
    ;;
top)
    _arguments $common '1:mount:_cifscachectl_mount' \
        '(-d --interval)'{-d+,--interval=}'[the time between screens]:seconds' \
        '(-n --count)'{-n+,--count=}'[print this many screens, and end]:count'
    ;;
warm) _arguments $common $lists '(-m --metadata)'{-m,--metadata}'[listings only]' ;;
pin | unpin | evict | refresh | verify) _arguments $common $lists ;;
export) _arguments $common '1:path:_files' '2:destination:_files -/' ;;
ls | discard | conflicts) _arguments $common '1:path:_files' ;;
esac
