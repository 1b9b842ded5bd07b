#!/bin/bash
# Makes an empty ext4 image, and fills it by a file of commands for debugfs.
set -euo pipefail
commands=$1 size_mib=$2 inodes=$3 image=$4
export E2FSPROGS_FAKE_TIME=1767225600

truncate --size="${size_mib}M" "$image"
features=none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file
features+=,huge_file,dir_nlink,extra_isize,metadata_csum
uuid=6c696e67-6572-4000-8000-726f6f746673
mke2fs -q -t ext4 -O "$features" -b 4096 -I 256 -N "$inodes" -m 0 -J size=32 -U "$uuid" \
    -E "hash_seed=$uuid,root_owner=0:0" "$image"

# debugfs exits with 0 even when a command fails. Its first line is only its version.
debugfs -w -f "$commands" "$image" >/dev/null 2>errors
if [[ $(sed 1d errors) ]]; then
    sed -n 2,20p errors | cat -v >&2
    exit 1
fi
e2fsck -f -n "$image" | cat -v
