#!/bin/bash
# Indexes a kernel's modules for modprobe, and makes an ext4 image of them.
set -euo pipefail
modules=$1 release=$2 image=$3 room_bytes=$4

folder=$PWD/root/lib/modules/$release
mkdir -p "$folder"
if [[ -d $modules ]]; then
    cp -aT "$modules" "$folder"
    # These lead into the host's build folder, or repeat the kernel.
    rm -f "$folder"/{build,source,vmlinuz}
fi
touch -a "$folder"/modules.{order,builtin,builtin.modinfo}
depmod --basedir root "$release"
# load-module.c reads this short list, to spare the guest a search of the whole one.
awk '$2 ~ /^net-pf-/ { print $2 }' "$folder/modules.alias" >"$folder/modules.sockets"
find "$folder" -exec touch --no-dereference --date=2026-01-01 {} +

# A scenario may add modules of its own.
size_mib=$(($(du --summarize --block-size=1M "$folder" | cut -f1) * 5 / 4 + 256))
if ((size_mib << 20 >= room_bytes)); then
    echo "the kernel's modules need $size_mib MiB, and must fit in $((room_bytes >> 20)) MiB; build fewer of them" >&2
    exit 1
fi
truncate --size="${size_mib}M" "$image"
uuid=6c696e67-6572-4000-8000-6d6f64756c65
E2FSPROGS_FAKE_TIME=1767225600 mke2fs -q -t ext4 -O none,dir_index,filetype,extent,flex_bg,sparse_super,large_file \
    -b 4096 -I 256 -i 16384 -m 0 -U "$uuid" -E "hash_seed=$uuid,root_owner=0:0" -d "$folder" "$image"
