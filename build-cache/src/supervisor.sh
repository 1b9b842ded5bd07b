#!/bin/bash
# Runs its arguments. When they end, or standard input closes, ends every descendant.
# This shell is a subreaper: a killed child's children become its own.

find_children() {
    local file stat
    children=()
    for file in /proc/[0-9]*/stat; do
        stat=
        read -r -d '' stat <"$file"
        # The parent follows the state, which follows a name that may hold anything.
        [[ ${stat##*) } == ?" $$ "* ]] && children+=("${stat%% *}")
    done
}

end_descendants() {
    local round=0 signal=TERM
    trap '' TERM
    while find_children; ((${#children[@]})); do
        # A second's grace lets compilers remove half-written files.
        ((++round > 50)) && signal=KILL
        kill -s "$signal" "${children[@]}"
        sleep 0.02
    done
}

umask 022
trap 'end_descendants 2>/dev/null' EXIT
trap 'exit 143' TERM

{
    read -r
    kill -s TERM $$
} <&0 &>/dev/null &
"$@" </dev/null &
wait $!
