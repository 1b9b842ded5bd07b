#!/bin/bash
# Copies an ext4 image, and lays a folder's files and symbolic links over the copy, owned by root.
# The files' parent folders must already exist in the image.
set -euo pipefail
base=$1 folder=$2 image=$3

cp --sparse=always "$base" "$image"
cd "$folder"

# debugfs exits with 0 even when a command fails, so each file is read back and compared.
find . -type f -printf '%P\n' | sort | while read -r path; do
    debugfs -w -f - "$image" >/dev/null 2>&1 <<END
rm /$path
cd /${path%/*}
write $path ${path##*/}
END
    debugfs -R "cat /$path" "$image" 2>/dev/null | cmp - "$path"
done
find . -type l -printf '%P %l\n' | sort | while read -r path target; do
    debugfs -w -f - "$image" >/dev/null 2>&1 <<END
rm /$path
cd /${path%/*}
symlink ${path##*/} $target
END
    [[ $(debugfs -R "stat /$path" "$image" 2>/dev/null) == *"link dest: \"$target\""* ]]
done
