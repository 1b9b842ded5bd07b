#!/bin/bash
# Makes Debian's compiler and a kernel's headers, which are unpacked in a folder, work from there.
# They may need a newer C library than the host has, so each program is replaced by a script that
# starts it with the folder's own loader. $LINGER_TOOLS must name the folder when they run.
set -euo pipefail
cd "$1"

if [[ -d lib ]]; then
    cp -alT lib usr/lib
    rm -r lib
fi
rm -rf usr/share/{doc,locale,man}

find usr/bin usr/lib/gcc usr/lib/linux-kbuild-* usr/libexec -type f -executable >programs 2>/dev/null || [[ -s programs ]]
while read -r program; do
    if [[ $program == *.so* || $(head -c 4 "$program" | tr -d '\0') != $'\177ELF' ]]; then
        continue
    fi
    mv "$program" "$program.elf"
    cat >"$program" <<END
#!/bin/sh
libraries=\$LINGER_TOOLS/usr/lib/x86_64-linux-gnu
exec "\$libraries/ld-linux-x86-64.so.2" --library-path "\$libraries" --argv0 "\$0" "\$LINGER_TOOLS/$program.elf" "\$@"
END
    chmod +x "$program"
done <programs
rm programs

# shellcheck disable=SC2016 # make expands the variable.
sed -i -E 's|([ =])/usr/src/|\1$(LINGER_TOOLS)/usr/src/|' usr/src/linux-headers-*-amd64/Makefile
