#!/bin/sh
# Loads the drivers and hands over to the root disk.
set -e

/bin/busybox mount -t devtmpfs -o mode=755 devtmpfs /dev
/bin/busybox mount -t sysfs -o nosuid,nodev,noexec sysfs /sys

/bin/busybox mount -t proc proc /root
read -r arguments </root/cmdline
/bin/busybox umount /root

# Like modprobe, gives a module the kernel's arguments that start with its name.
load() (
    set -f
    file=$1 name=${1#*-}
    set --
    for argument in $arguments; do
        owner=${argument%%.*}
        while [ "$owner" != "${owner#*-}" ]; do
            owner=${owner%%-*}_${owner#*-}
        done
        if [ "$owner.ko" = "$name" ] && [ "$argument" != "${argument#*.}" ]; then
            set -- "$@" "${argument#*.}"
        fi
    done
    /bin/busybox insmod "$file" "$@"
)

# insmod returns once the driver has found its devices.
for module in /modules/*.ko; do
    [ ! -e "$module" ] || load "$module"
done

# Which disk is sda depends on which are present, so name each by its place on the IDE bus.
name_disk() {
    for disk in /sys/bus/scsi/devices/"$1"/block/*; do
        if [ -e "$disk" ]; then
            /bin/busybox ln -s "${disk##*/}" "/dev/linger-$2"
        fi
    done
}
name_disk 0:0:0:0 root
name_disk 0:0:1:0 run
name_disk 1:0:0:0 swap
name_disk 1:0:1:0 scratch
# A virtio disk has its name as its serial number.
for disk in /sys/block/vd*; do
    [ ! -e "$disk" ] || /bin/busybox ln -s "${disk##*/}" "/dev/linger-$(/bin/busybox cat "$disk/serial")"
done

# If the swap disk holds a hibernation image, this resumes it and does not return.
if [ -e /dev/linger-swap ] && [ -e /sys/power/resume ]; then
    echo /dev/linger-swap >/sys/power/resume
fi

options=noatime,noinit_itable
for argument in $arguments; do
    [ "$argument" = "${argument#rootflags=}" ] || options=$options,${argument#rootflags=}
done
/bin/busybox mount -t ext4 -o "$options" /dev/linger-root /root
/bin/busybox mount -o move /dev /root/dev
/bin/busybox mount -o move /sys /root/sys
exec /bin/busybox switch_root /root /usr/lib/linger/init
