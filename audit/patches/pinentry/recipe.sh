# shellcheck shell=bash disable=SC2034
source_package=pinentry
build_packages="libassuan-dev libgpg-error-dev"

configure() {
    ./configure --enable-pinentry-tty --disable-pinentry-curses --disable-fallback-curses --disable-doc
}

build() {
    make -C secmem
    make -C pinentry
    make -C tty
}

lay() {
    install -D -t "$1/usr/bin" tty/pinentry-tty
}
