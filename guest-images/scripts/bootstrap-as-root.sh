#!/bin/bash
# Installs Debian's essential packages, and those in the arguments, into $IMAGE.
set -euo pipefail

# mmdebstrap runs an apt of its own, which must reach the mirror as the host's does.
apt-config --config-file "$PRIVATE_APT_CONFIG" dump Acquire |
    grep -v -e '^Acquire::IndexTargets' -e ' "";$' >host-options.conf
{
    echo 'APT::Sandbox::User "root";'
    echo 'Dir::Etc::netrc "/etc/apt/auth.conf";'
    echo 'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";'
} >>host-options.conf
grep '^deb ' "$PRIVATE_APT_SOURCES" >sources.list

# A mount namespace ensures that a killed mmdebstrap leaves no bind mount of the host's /dev, whose
# files the cache's clean-up would then delete.
# Where no namespace can be made, mmdebstrap cannot mount anything either.
isolate=(unshare --mount)
"${isolate[@]}" true 2>/dev/null || isolate=()

IFS=,
"${isolate[@]}" mmdebstrap --verbose --mode=root --variant=essential --architectures=amd64 \
    --include="$*" --aptopt=host-options.conf --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
    "$SUITE" root sources.list

chroot root busybox --list >busybox-commands
"$PACK" root busybox-commands "$IMAGE"
