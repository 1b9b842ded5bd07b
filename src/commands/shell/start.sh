#!/bin/sh
# Runs in the guest. It puts a root shell on the serial console in place of the getty, and returns at once.
# TERM and SIZE are set before it. The shell tells linger of its state through OSC sequences.
set -e
shell='bash --login' detach='setsid --fork'
if [ -d /usr/lib/linger/bin ]; then
    # An image has no getty, and may have no tools. The second setsid forks, as it leads a session.
    PATH=$PATH:/usr/lib/linger/bin detach='/usr/lib/linger/bin/setsid /usr/lib/linger/bin/setsid'
    shell=$(command -v bash || echo /usr/lib/linger/bin/sh)
    export PS1='\[\e]linger;prompt\a\]\w # '
elif [ -d /run/systemd/system ]; then
    systemctl stop serial-getty@ttyS0
else
    # The file on the disk stays as it is, because the agent waits for that getty after a reboot.
    sed '/ttyS0/d' /etc/inittab >/run/linger-inittab
    busybox mount -o bind /run/linger-inittab /etc/inittab
    kill -HUP 1
    sleep 0.1
fi
for process in /proc/[0-9]*; do
    # shellcheck disable=SC3013 # dash has this test.
    while [ "$process/fd/0" -ef /dev/ttyS0 ]; do
        kill -KILL "${process#/proc/}" || true
        sleep 0.05
    done
done

# bash would write its history, with any secret in it, to the disk.
export TERM SIZE HISTFILE=/dev/null PROMPT_COMMAND='printf "\033]linger;prompt\007"'
# The new session opens the console itself. Had this one opened it, its end would hang the console up.
# shellcheck disable=SC2016 # The inner shell expands it.
$detach sh -c '
    exec <>/dev/ttyS0 >&0 2>&0
    trap : INT QUIT
    stty sane clocal $SIZE
    printf "\033]linger;start\007"
    $0
    printf "\033]linger;end\007"
' "$shell" </dev/null >/dev/null 2>&1
