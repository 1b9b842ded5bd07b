# shellcheck shell=bash disable=SC2034
source_package=wpa
build_packages="pkgconf libssl-dev libnl-3-dev libnl-genl-3-dev"

configure() {
    printf 'CONFIG_%s=y\n' DRIVER_NL80211 LIBNL32 CTRL_IFACE AP P2P WPS >wpa_supplicant/.config
}

build() {
    CFLAGS="-MMD $CFLAGS $CPPFLAGS" make -C wpa_supplicant wpa_supplicant
}

lay() {
    install -D -t "$1/usr/sbin" wpa_supplicant/wpa_supplicant
}
