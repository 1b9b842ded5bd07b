#!/bin/bash
# Finishes a freshly installed Debian, and makes an ext4 image of it. Runs as root, real or fake.
set -euo pipefail
root=$1 busybox_commands=$2 image=$3

# Remove the host's mirror, proxy and name server settings from the guest.
rm -f "$root"/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/*mmdebstrap} "$root/etc/resolv.conf"
find "$root"/{dev,run,tmp} -mindepth 1 -delete

# root has no password until a scenario sets one.
sed -i 's/^root:[^:]*:/root::/' "$root/etc/shadow"

# busybox stands in for each command that no package provides: mount, ip, ps...
while read -r command; do
    if ! [[ -e $root/usr/bin/$command || -L $root/usr/bin/$command ||
        -e $root/usr/sbin/$command || -L $root/usr/sbin/$command ]]; then
        ln -s busybox "$root/usr/bin/$command"
    fi
done <"$busybox_commands"
mkdir -p "$root/usr/lib/linger"
ln -s ../../bin/busybox "$root/usr/lib/linger/init"

# The free space is a hole in the image. It can take a whole run disk and a gibibyte more.
used_mib=$(du --summarize --block-size=1M "$root" | cut -f1)
truncate --size=$((used_mib * 5 / 4 + 5632))M "$image"

# The features are listed in full, so that they do not depend on the host's defaults.
features=none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file
features+=,huge_file,dir_nlink,extra_isize,metadata_csum
uuid=6c696e67-6572-4000-8000-726f6f746673
echo "making the file system"
mke2fs -q -t ext4 -O "$features" -b 4096 -I 256 -i 32768 -m 0 -J size=32 -U "$uuid" \
    -E "hash_seed=$uuid,root_owner=0:0" -d "$root" "$image"
