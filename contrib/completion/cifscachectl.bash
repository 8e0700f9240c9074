# shellcheck shell=bash

_cifscachectl() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local commands="status ls top metrics check warm pin unpin evict refresh verify sync export discard"
    commands+=" conflicts resolve snapshots restart events caches"
    local flags="--json --quiet --help --version" command="" each

    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ -z $command && " $commands " == *" $each "* ]] && command=$each
    done
    case $command in
    warm) flags+=" --metadata --from --null" ;;
    pin | unpin | evict | refresh | verify) flags+=" --from --null" ;;
    status) flags+=" --check" ;;
    resolve) flags+=" --ours --theirs --both" ;;
    restart) flags+=" --options --replace" ;;
    caches) flags+=" --export --remove" ;;
    top) flags+=" --interval --count" ;;
    esac

    COMPREPLY=()
    if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
    elif [[ -z $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
    elif [[ $previous == -[dn] || $previous == --interval || $previous == --count ]]; then
        compopt +o default
    elif [[ -z $word && $command =~ ^(status|top|metrics|sync|events|restart|conflicts)$ ]]; then
        mapfile -t COMPREPLY < <(
            findmnt --noheadings --list --output TARGET --types fuse.cifscache |
                while IFS= read -r each; do printf '%q\n' "$each"; done
        )
    fi
}

complete -o default -F _cifscachectl cifscachectl
