#!/bin/bash
# Takes vmlinux and the modules from a kernel's -dbg package. They fill 7 GB, so each module is
# compressed as it comes. tar calls this script again for each file, with no package.
set -euo pipefail
folder=$1

if (($# == 2)); then
    dpkg-deb --fsys-tarfile "$2" | tar --extract --to-command="$(printf '%q ' "$0" "$folder")"
    exit
fi
case $TAR_FILENAME in
*/vmlinux | */vmlinux-*) cat >"$folder/vmlinux" ;;
*/modules/*/kernel/*.ko)
    module=$folder/kernel/${TAR_FILENAME#*/kernel/}.zst
    mkdir -p "${module%/*}"
    zstd -1 --quiet >"$module"
    ;;
*) cat >/dev/null ;;
esac
