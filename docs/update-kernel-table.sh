#!/bin/bash
# Plays every built-in scenario on three kernels, and rewrites the table in secure-deallocation.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
folder=$(mktemp --directory)
trap 'rm -r "$folder"' EXIT

linger() {
    cargo run --quiet --release -- --store "$folder/linger.db" "$@"
}

linger check scenarios --jobs "$(nproc)" --kernel stock --kernel secure >&2
# The checks for `stock` expect residue, and may fail here.
linger check scenarios --jobs "$(nproc)" --kernel stock --append init_on_free=1 >&2 || [ $? = 1 ]
linger query --format csv <docs/kernel-table.sql | tail --lines=+2 | tr -d '"\r' >"$folder/rows"
sed --in-place -e '/^| [^ ]* | [0-9]/d' -e "/^|---|--:|--:|--:|---|\$/r $folder/rows" docs/secure-deallocation.md
