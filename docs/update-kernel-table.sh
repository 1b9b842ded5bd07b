#!/bin/bash
# Plays each scenario of the table in secure-deallocation.md on three kernels, and rewrites its row.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
folder=$(mktemp --directory)
trap 'rm -r "$folder"' EXIT

linger() {
    cargo run --quiet --release -- --store "$folder/linger.db" "$@"
}

mapfile -t scenarios < <(grep --only-matching --perl-regexp '^\| .\K[a-z-]+(?=. \| [0-9])' docs/secure-deallocation.md)
linger check "${scenarios[@]}" --jobs "$(nproc)" --kernel stock --kernel secure >&2
# The checks for `stock` expect residue, and may fail here.
linger check "${scenarios[@]}" --jobs "$(nproc)" --kernel stock --append init_on_free=1 >&2 || [ $? = 1 ]
linger query --format csv <docs/kernel-table.sql | tail --lines=+2 | tr -d '"\r' >"$folder/rows"
sed --in-place -e '/^| [^ ]* | [0-9]/d' -e "/^|---|--:|--:|--:|---|\$/r $folder/rows" docs/secure-deallocation.md
