# shellcheck shell=bash disable=SC2034
source_package=openssl
build_packages="perl"

configure() {
    ./Configure linux-x86_64 shared no-tests no-docs no-apps no-legacy enable-rfc3779 enable-ktls \
        --prefix=/usr --openssldir=/usr/lib/ssl --libdir=lib/x86_64-linux-gnu
}

build() {
    make build_generated
    make libssl.so
}

lay() {
    install -D -t "$1/usr/lib/x86_64-linux-gnu" libcrypto.so.3 libssl.so.3
}
