# shellcheck shell=bash
# Only the C is compiled. The Lisp is Debian's.
unpack emacs source
cd source || exit
# Debian leaves out the manuals, whose makefiles `configure` wants.
for manual in emacs lispintro lispref; do
    mkdir -p "doc/$manual"
    echo 'doc-emacsver:' >"doc/$manual/Makefile.in"
done
./autogen.sh autoconf
./configure --prefix=/usr --build=x86_64-linux-gnu --without-all --without-x --without-native-compilation
make -C lib
make -C lib-src
make -C src temacs ../etc/DOC -o ../lisp/loaddefs.el
cp -r ../data/usr/share/emacs/*/{lisp,etc} .
cp src/temacs src/emacs
(cd src && LC_ALL=C ./temacs --batch -l loadup --temacs=pdump)
install -D --target-directory "$ROOT/usr/local/bin" src/emacs src/emacs.pdmp
# For the host, which has no Emacs of this version.
mkdir "$ROOT/host"
cp -r ../data/usr/share/emacs/*/{lisp,etc} "$ROOT/host"
