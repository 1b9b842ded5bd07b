#!/bin/bash
# Rewrites the first table in secure-deallocation.md. It runs each scenario that the table lists on
# `stock`, on `stock` with init_on_free=1, and on `secure`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
folder=$(mktemp --directory)
trap 'rm -r "$folder"' EXIT

linger() {
    cargo run --quiet --release -- --store "$folder/linger.db" "$@"
}

mapfile -t scenarios < <(grep --only-matching --perl-regexp '^\| .\K[a-z-]+(?=. \| [0-9])' docs/secure-deallocation.md)
linger check "${scenarios[@]}" --jobs "$(nproc)" --kernel stock --kernel secure >&2
# The checks for `stock` expect copies that init_on_free=1 may remove, so status 1 is not an error.
linger check "${scenarios[@]}" --jobs "$(nproc)" --kernel stock --append init_on_free=1 >&2 || [ $? = 1 ]
linger query --format csv <docs/kernel-table.sql | tail --lines=+2 | tr -d '"\r' >"$folder/rows"
sed --in-place -e '/^| [^ ]* | [0-9]/d' -e "/^|---|--:|--:|--:|---|\$/r $folder/rows" docs/secure-deallocation.md
