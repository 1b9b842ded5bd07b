#!/bin/bash
# Writes $BUILD/.config: Linux's tinyconfig and the fragments in the arguments, with every other option off.
set -euo pipefail

# The last value of each option wins.
awk '{ name = "" }
     /^CONFIG_/ { name = substr($0, 1, index($0, "=") - 1) }
     /^# CONFIG_.* is not set/ { name = $2 }
     name { if (!(name in line)) order[count++] = name; line[name] = $0 }
     END { for (at = 0; at < count; at++) print line[order[at]] }' \
    "$SOURCE/kernel/configs/tiny.config" "$SOURCE/arch/x86/configs/tiny.config" "$@" >wanted.config
make -C "$SOURCE" O="$BUILD" KCONFIG_ALLCONFIG="$PWD/wanted.config" allnoconfig
