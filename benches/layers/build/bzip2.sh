# shellcheck shell=bash
unpack bzip2 source
make -C source bzip2 CFLAGS="$CFLAGS"
install -D source/bzip2 "$ROOT/usr/local/bin/bzip2"
