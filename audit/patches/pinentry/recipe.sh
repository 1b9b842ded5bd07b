# shellcheck shell=bash disable=SC2034
scenario=gnupg
build_packages="libassuan-dev libgpg-error-dev"

configure() {
    ./configure --enable-pinentry-tty --disable-pinentry-curses --disable-fallback-curses --disable-doc CFLAGS="-O1 -g1"
}

build() {
    make -C secmem
    make -C pinentry
    make -C tty
}

lay() {
    install -D -t "$1/usr/bin" tty/pinentry-tty
}
