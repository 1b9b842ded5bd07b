#!/bin/bash
# Copies a folder of modules, and decompresses them in the copy. There are thousands, so each
# decompressor is started on many at once.
set -euo pipefail
modules=$1 copy=$2

mkdir "$copy"
[[ ! -d $modules ]] || cp -aT "$modules" "$copy"
decompress() {
    find "$copy" -name "*.ko.$1" -print0 | xargs -0 --no-run-if-empty -P "$(nproc)" -n 256 "${@:2}"
}
decompress gz gzip -d
decompress xz xz -d
decompress zst zstd -d --quiet --rm
