# shellcheck shell=bash disable=SC2034
source_package=lvm2
build_packages="libaio-dev pkgconf"

configure() {
    ./configure --disable-readline --disable-selinux --disable-blkid_wiping --without-systemd --without-udev
}

build() {
    make libdm.device-mapper
    make -C libdm/dm-tools dmsetup
}

lay() {
    install -D -t "$1/usr/sbin" libdm/dm-tools/dmsetup
    # Debian gives this library another name.
    install -D -t "$1/usr/lib/x86_64-linux-gnu" libdm/ioctl/libdevmapper.so.1.02
}
