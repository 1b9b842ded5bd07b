# shellcheck shell=bash disable=SC2034
source_package=postgresql-17
build_packages="bison flex libssl-dev perl"

configure() {
    ./configure --with-ssl=openssl --without-icu --without-readline --without-zlib
}

build() {
    make -C src/interfaces/libpq all-shared-lib
}

lay() {
    # Debian's libpq.so.5 is a link to this name.
    install -D -t "$1/usr/lib/x86_64-linux-gnu" src/interfaces/libpq/libpq.so.5.17
}
