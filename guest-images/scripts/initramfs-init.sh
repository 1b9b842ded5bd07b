#!/bin/sh
# Loads the drivers and hands over to the root disk. Static busybox needs no links to its commands.
set -e

mount -t devtmpfs -o mode=755 devtmpfs /dev
mount -t sysfs -o nosuid,nodev,noexec sysfs /sys

# insmod returns once the driver has found its devices.
for module in /modules/*.ko; do
    insmod "$module"
done

# Which disk is sda depends on which are present, so name each by its place on the IDE bus.
name_disk() {
    for disk in /sys/bus/scsi/devices/"$1"/block/*; do
        if [ -e "$disk" ]; then
            ln -s "${disk##*/}" "/dev/linger-$2"
        fi
    done
}
name_disk 0:0:0:0 root
name_disk 0:0:1:0 run
name_disk 1:0:0:0 swap
name_disk 1:0:1:0 scratch

mount -t ext4 -o noatime,noinit_itable /dev/linger-root /root
mount -o move /dev /root/dev
mount -o move /sys /root/sys
exec switch_root /root /usr/lib/linger/init
