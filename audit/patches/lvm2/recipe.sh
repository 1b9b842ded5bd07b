# shellcheck shell=bash disable=SC2034
source_package=lvm2
build_packages="libaio-dev pkgconf"

configure() {
    ./configure --disable-readline --disable-selinux --disable-blkid_wiping --without-systemd --without-udev
}

build() {
    make libdm.device-mapper
}

lay() {
    install -D -t "$1/usr/sbin" libdm/dm-tools/dmsetup
}
