# shellcheck shell=bash disable=SC2034
source_package=xorg-server
build_packages="libpciaccess-dev libpixman-1-dev libssl-dev libxau-dev libxcvt-dev libxfont-dev libxkbfile-dev meson pkgconf x11proto-dev xtrans-dev"

configure() {
    meson setup build --prefix=/usr --sysconfdir=/etc --localstatedir=/var --buildtype=plain \
        -Dmodule_dir=/usr/lib/xorg/modules -Dlog_dir=/var/log -Ddefault_font_path=built-ins \
        -Dxkb_dir=/usr/share/X11/xkb -Dxkb_bin_dir=/usr/bin -Dxkb_output_dir=/var/lib/xkb -Dsha1=libcrypto \
        -D{dri1,dri2,dri3,drm,glamor,glx,hal,secure-rpc,systemd_logind,udev,udev_kms,xdmcp,xdm-auth-1,xnest,xvfb}=false
}

build() {
    ninja -C build hw/xfree86/Xorg
}

lay() {
    install -D -t "$1/usr/lib/xorg" build/hw/xfree86/Xorg
}
