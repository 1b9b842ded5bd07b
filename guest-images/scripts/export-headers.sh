#!/bin/bash
# Copies what a module is built against, from a kernel's source and its build folder, into one folder.
# Linux has its own script for this only from 6.6 on.
set -euo pipefail
source=$1 build=$2 headers=$3

mkdir -p "$headers"
cd "$source"
cp -a --parents Makefile include scripts arch/x86/Makefile* arch/x86/include "$headers"
cd "$build"
cp -a --parents .config include scripts arch/x86/include tools/objtool/objtool "$headers"
[[ ! -e Module.symvers ]] || cp Module.symvers "$headers"
