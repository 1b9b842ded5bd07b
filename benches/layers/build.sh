#!/bin/bash
# build.sh PROGRAM ROOT: builds it with $CFLAGS from the source packages in this folder.
set -euo pipefail
root=$2
export MAKEFLAGS
MAKEFLAGS=-j$(nproc)

unpack() {
    mkdir -p "$2"
    tar --extract --no-same-owner --strip-components=1 --directory "$2" --file "$1"_*.orig.tar.*[^c]
}

case $1 in
lua)
    unpack lua5.4 source
    make -C source/src lua CC=gcc CFLAGS="$CFLAGS -DLUA_USE_POSIX"
    install -D source/src/lua "$root/usr/local/bin/lua"
    ;;
bzip2)
    unpack bzip2 source
    make -C source bzip2 CFLAGS="$CFLAGS"
    install -D source/bzip2 "$root/usr/local/bin/bzip2"
    ;;
apache)
    # With its runtime library, and laid out so that Debian's configuration finds it.
    unpack apache2 source
    unpack apr source/srclib/apr
    unpack apr-util source/srclib/apr-util
    cd source
    ./configure --prefix=/etc/apache2 --sysconfdir=/etc/apache2 --with-program-name=apache2 \
        --with-included-apr --enable-mpms-shared=event --enable-modules=few \
        --enable-mods-static='log_config logio unixd version watchdog' --enable-cgi --enable-deflate \
        --enable-negotiation --without-{pgsql,sqlite3,odbc}
    make
    install -D --target-directory "$root/usr/sbin" .libs/apache2
    install -D --target-directory "$root/usr/lib/apache2/modules" modules/*/.libs/*.so server/mpm/*/.libs/*.so
    install -D --target-directory "$root/usr/lib/x86_64-linux-gnu" srclib/*/.libs/*.so.0
    ;;
emacs)
    # Only the C is compiled. The Lisp is Debian's.
    unpack emacs source
    cd source
    # Debian leaves out the manuals, whose makefiles `configure` wants.
    for manual in emacs lispintro lispref misc; do
        install -D /dev/null "doc/$manual/Makefile.in"
    done
    [ -e configure ] || ./autogen.sh autoconf
    ./configure --prefix=/usr --build=x86_64-linux-gnu --without-all --without-x --without-native-compilation
    make -C lib
    make -C lib-src
    make -C src temacs ../etc/DOC -o ../lisp/loaddefs.el
    cp -r ../data/usr/share/emacs/*/{lisp,etc} .
    (cd src && LC_ALL=C ./temacs --batch -l loadup --temacs=pdump)
    install -D --target-directory "$root/usr/local/bin" src/emacs src/emacs.pdmp
    # For the host, which has no Emacs of this version.
    mkdir "$root/host"
    cp -r ../data/usr/share/emacs/*/{lisp,etc} "$root/host"
    ;;
esac
