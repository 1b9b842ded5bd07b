#!/bin/sh
# `carve` is the example of makecontext's manual, with a coroutine's stack inside the main one.
# A busy host can make a wipe late, so each case runs several times.
for _ in 1 2 3 4 5; do
    [ "$(stack_choice carve)" = kept ] || exit
done

eventually() {
    for _ in $(seq 30); do
        "$@" && return
    done
    return 1
}
is_wiped_on_request() { [ "$(stack_choice on)" = wiped ]; }
is_corrupted_on_request() { ! stack_choice on carve; }
eventually is_wiped_on_request
eventually is_corrupted_on_request

quiet_cpus
freed_frames
