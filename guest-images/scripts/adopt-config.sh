#!/bin/bash
# Writes $BUILD/.config: the whole configuration in $1, with Linux's default for each option that it lacks.
set -euo pipefail

mkdir -p "$BUILD"
cp "$1" "$BUILD/.config"
make -C "$SOURCE" O="$BUILD" olddefconfig
