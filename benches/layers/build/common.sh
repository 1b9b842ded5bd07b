# shellcheck shell=bash
# Comes before each program's script, which builds it with $CFLAGS, from the source packages here, into $ROOT.
set -euo pipefail
export MAKEFLAGS
MAKEFLAGS=-j$(nproc)

unpack() {
    mkdir -p "$2"
    tar --extract --no-same-owner --strip-components=1 --directory "$2" --file "$1"_*.orig.tar.*[^c]
}
