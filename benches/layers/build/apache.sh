# shellcheck shell=bash
# With its runtime library, and laid out so that Debian's configuration finds it.
unpack apache2 source
unpack apr source/srclib/apr
unpack apr-util source/srclib/apr-util
cd source || exit
./configure --prefix=/etc/apache2 --sysconfdir=/etc/apache2 --with-program-name=apache2 \
    --with-included-apr --enable-mpms-shared=event --enable-modules=few \
    --enable-mods-static='log_config logio unixd version watchdog' --enable-cgi --enable-deflate \
    --enable-negotiation --without-{pgsql,sqlite3,odbc}
sed -i 's|"/apache2.conf"|"apache2.conf"|' include/ap_config_auto.h
make
install -D --target-directory "$ROOT/usr/sbin" .libs/apache2
install -D --target-directory "$ROOT/usr/lib/apache2/modules" modules/*/.libs/*.so server/mpm/*/.libs/*.so
install -D --target-directory "$ROOT/usr/lib/x86_64-linux-gnu" srclib/*/.libs/*.so.0
