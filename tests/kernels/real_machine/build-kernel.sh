#!/bin/bash
# Builds a kernel in $WORK, which is kept for the next build, and leaves the results in $OUTPUT.
# $PRISTINE is Linux's source, ./patches holds the patches, and $CONFIGURE writes the configuration.
#
# usage: build-kernel.sh FRAGMENT...
set -euo pipefail
export SOURCE=$WORK/source BUILD=$WORK/build
export KBUILD_BUILD_TIMESTAMP=2026-01-01 KBUILD_BUILD_USER=linger KBUILD_BUILD_HOST=linger
export KBUILD_BUILD_VERSION=1 LOCALVERSION=

# Both patch and rsync replace a file instead of writing into it, so hard links are safe.
cp -al "$PRISTINE" wanted
: >"$OUTPUT/added-lines"
if compgen -G 'patches/*' >/dev/null; then
    for patch in patches/*; do
        patch --directory=wanted -p1 --batch --forward --fuzz=1 --no-backup-if-mismatch <"$patch"
    done
    sed -n 's,^+++ b/,,p' patches/* | sort -u | while read -r file; do
        diff --new-file --unchanged-line-format= --old-line-format= --new-line-format="$file:%dn"$'\n' \
            "$PRISTINE/$file" "wanted/$file" || (($? == 1))
    done >"$OUTPUT/added-lines"
fi
if [[ -d $SOURCE ]]; then
    rsync --recursive --links --checksum --delete wanted/ "$SOURCE"
else
    mv wanted "$SOURCE"
fi

bash "$CONFIGURE" "$@"
# Line tables tell whose code a KCSAN report is about.
if grep -qx CONFIG_KCSAN=y "$BUILD/.config"; then
    export KCFLAGS="-g1 -fdebug-prefix-map=$SOURCE/="
fi
make -C "$BUILD" -j"$(nproc)" bzImage modules
cp "$BUILD"/{.config,vmlinux,arch/x86/boot/bzImage} "$OUTPUT"
find "$BUILD" -name test_kefence.ko -exec cp {} "$OUTPUT" \;
