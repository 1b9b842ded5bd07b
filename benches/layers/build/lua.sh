# shellcheck shell=bash
unpack lua5.4 source
make -C source/src lua CC=gcc CFLAGS="$CFLAGS -DLUA_USE_POSIX"
install -D source/src/lua "$ROOT/usr/local/bin/lua"
