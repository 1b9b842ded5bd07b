#!/bin/sh
# Runs in the guest. It puts a root shell on the serial console in place of the getty, and returns at once.
# TERM and SIZE are set before it. The shell tells linger of its state through OSC sequences.
set -e
sed -i '/ttyS0/d' /etc/inittab
kill -HUP 1
sleep 0.1
for process in /proc/[0-9]*; do
    # shellcheck disable=SC3013 # dash has this test.
    while [ "$process/fd/0" -ef /dev/ttyS0 ]; do
        kill -KILL "${process#/proc/}" || true
        sleep 0.05
    done
done

# bash would write its history, with any secret in it, to the disk.
export TERM SIZE HISTFILE=/dev/null PROMPT_COMMAND='printf "\033]linger;prompt\007"'
cd
# shellcheck disable=SC2016 # The inner shell expands it.
setsid --fork --ctty sh -c '
    trap : INT QUIT
    stty sane clocal $SIZE
    printf "\033]linger;start\007"
    bash --login
    printf "\033]linger;end\007"
' <>/dev/ttyS0 >&0 2>&0
