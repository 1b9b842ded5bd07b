#!/bin/sh
# Sets the machine up, runs /bin/test.sh, and makes QEMU exit. The kernel's log goes to the first
# serial port, and the test's output to the second.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /tmp /ramfs
mount -t devtmpfs dev /dev
exec </dev/null >/dev/ttyS1 2>&1

(
    set -e
    stty -F /dev/ttyS1 -opost
    mkdir /dev/pts /dev/shm
    mount -t devpts pts /dev/pts
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    mount -t tmpfs tmp /tmp
    mount -t ramfs ram /ramfs
    if grep -q debugfs /proc/filesystems; then
        mount -t debugfs debug /sys/kernel/debug
    fi
    ip link set lo up
    # The two disks are alike, so their order does not matter.
    until [ -e /dev/sda ] && [ -e /dev/sdb ]; do sleep 0.1; done
    mkswap /dev/sda >/dev/null
    swapon /dev/sda
    sh -e /bin/test.sh
)
echo "the test ended with status $?"
# This waits for the output to drain.
stty -F /dev/ttyS1 opost
reboot -nf
