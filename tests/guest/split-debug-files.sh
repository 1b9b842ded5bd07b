#!/bin/sh
# Builds the program $1 once for each way to find its debug file. The programs go to files/root.
set -eu
source=$1
mkdir -p files/root/.debug folder served wrong archive package/DEBIAN

# Usage: build NAME BUILD_ID
build() {
    gcc -O1 -g -Wall -Werror -Wl,--build-id="$2" -o "files/root/$1" "$source"
}

# Usage: split NAME DEBUG_FILE COMPRESSION
split() {
    objcopy --only-keep-debug --compress-debug-sections="$3" "files/root/$1" "$2"
    objcopy --strip-all --add-gnu-debuglink="$2" "files/root/$1"
}

# Moves the names of a program's functions to a supplement. Usage: share NAME SUPPLEMENT LINK [OPTION]
share() {
    cp "files/root/$1" other
    dwz ${4:+"$4"} -m "$2" -M "$3" "files/root/$1" other
}

build in_guest none
share in_guest files/root/shared.dwz ../shared.dwz
split in_guest files/root/.debug/in_guest.debug zlib

build by_crc none
split by_crc folder/by_crc.debug zlib-gnu

build by_id 0x1d000001
share by_id folder/shared.sup /nowhere/shared.sup --dwarf-5
split by_id folder/any-name zstd

build served 0x1d000002
share served served/shared.dwz /nowhere/shared.dwz
split served served/served.debug zlib

build packaged 0x1d000003
mkdir -p package/usr/lib/debug/.build-id/1d
split packaged package/usr/lib/debug/.build-id/1d/000003.debug zlib
cat >package/DEBIAN/control <<END
Package: packaged-dbgsym
Version: 1
Architecture: amd64
Maintainer: none
Description: debug files
Build-Ids: 1d0000ff 1d000003
END
dpkg-deb --root-owner-group --build package archive/packaged-dbgsym.deb
(cd archive && apt-ftparchive packages . >Packages)

# This debug file has the link's name, but neither its CRC nor the build ID.
build mismatched 0x1d000004
split mismatched wrong/mismatched.debug none
build decoy 0x1d000005
mv files/root/decoy folder/mismatched.debug
