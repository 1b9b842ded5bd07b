#!/bin/bash
# Installs Debian's essential packages, and those in the arguments, into $IMAGE, with no privilege
# and no user namespace.
#
# fakeroot stands in for root, and fakechroot for chroot. mmdebstrap's mode of that name needs the
# host's glibc to be the guest's, so here both libraries and the loader are Debian 13's own.
set -euo pipefail
root=$PWD/root tools=$PWD/tools stubs=$PWD/stubs archives=$PWD/archives
libraries=usr/lib/x86_64-linux-gnu
loader=$root/$libraries/ld-linux-x86-64.so.2
library_path=$root/$libraries:$tools/$libraries:$tools/$libraries/libfakeroot:$tools/$libraries/fakechroot
# The loader would look for these on the host, as programs name them by their absolute paths.
library_path+=:$root/$libraries/systemd:$root/usr/lib/man-db:$root/usr/libexec/sudo

apt_get() {
    apt-get -q --yes --config-file "$PRIVATE_APT_CONFIG" -o "Dir::Cache::archives=$archives" \
        -o "Dir::State::status=$root/var/lib/dpkg/status" "$@"
}

# Unpacks the packages in the folder $2 into the folder $1, without running their scripts.
extract() {
    local package
    mkdir -p "$1"
    for package in "$2"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$1"
    done
}

# Gives dpkg enough of a system to run in.
lay_foundation() {
    mkdir -p "$archives/partial" "$root/var/lib/dpkg" tool-archives
    touch "$root/var/lib/dpkg/status"
    apt_get install --download-only '?essential'
    extract "$root" "$archives"
    (cd tool-archives && apt_get download fakeroot libfakeroot libfakechroot \
        e2fsprogs libext2fs2t64 libcom-err2)
    extract "$tools" tool-archives

    # These programs are replaced by stubs. ldconfig is static, so it would bypass fakechroot and
    # act on the host. ischroot would not detect the fake chroot.
    mkdir "$stubs"
    printf '#!/bin/sh\n' | tee "$stubs/ldconfig" >"$stubs/ischroot"
    # `env -i` would clear the variables that keep a program in the fake root, so this stub keeps them.
    cat >"$stubs/env" <<'END'
#!/bin/bash
case ${1-} in - | -i | --ignore-environment)
    shift
    for name in "${!FAKE@}" "${!LD_@}"; do set -- "$name=${!name}" "$@"; done
    set -- -i "$@"
    ;;
esac
exec /usr/bin/env "$@"
END
    # No service may start.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$stubs"/* "$root/usr/sbin/policy-rc.d"
}

# Writes the script $1, which runs the guest's program $2 as a fake root. Any further arguments are
# environment variables.
# fakeroot must load first: its stat calls fstatat, so fakechroot would otherwise translate a path
# twice.
write_launcher() {
    local name=$1 program=$2
    shift 2
    {
        echo '#!/bin/bash'
        printf 'cd %q && exec ' "$root"
        printf '%q ' env -i LC_ALL=C.UTF-8 HOME=/root DEBIAN_FRONTEND=noninteractive \
            "FAKEROOTKEY=$fakeroot_key" FAKEROOTDONTTRYCHOWN=1 \
            "LD_LIBRARY_PATH=$library_path" LD_PRELOAD=libfakeroot-sysv.so:libfakechroot.so \
            "FAKECHROOT_ELFLOADER=$loader" "$@" "$loader" "$root/usr/bin/$program"
        echo '"$@"'
    } >"$name"
    chmod +x "$name"
}

# The daemon faked records the owners and modes that an ordinary user may not really set.
start_fake_root() {
    local daemon chroot
    daemon=$("$loader" --library-path "$library_path" "$tools/usr/bin/faked-sysv")
    fakeroot_key=${daemon%:*}
    # Paths that already start with $root are not translated, because some programs, such as Emacs,
    # find their files from their own real path.
    chroot=("FAKECHROOT_BASE=$root" "FAKECHROOT_EXCLUDE_PATH=/dev:/proc:/sys:$archives:$stubs:$root"
        "PATH=$stubs:/usr/sbin:/usr/bin")
    write_launcher dpkg dpkg "${chroot[@]}"
    write_launcher in-root env "${chroot[@]}"
    write_launcher beside-root env "PATH=$tools/usr/sbin:$root/usr/bin" \
        "MKE2FS_CONFIG=$tools/etc/mke2fs.conf"
}

install_packages() {
    local options=(--force-unsafe-io '--path-exclude=/usr/share/locale/*'
        '--path-exclude=/usr/share/doc/*')
    # Save the options where mmdebstrap does, for any dpkg that runs in the guest.
    printf '%s\n' "${options[@]#--}" >"$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
    rm -r "$root"/usr/share/{doc,locale}/*

    ./dpkg --install --force-depends "$archives"/base-passwd_*.deb
    ./dpkg --install --force-depends "$archives"/*.deb
    # The wrapped dpkg cannot see a folder that apt makes in /tmp, nor learn that apt holds its
    # lock, so both features are turned off.
    apt_get -o "Dir::Bin::dpkg=$PWD/dpkg" -o Dpkg::Use-Pty=false -o Debug::NoLocking=true \
        -o Dpkg::Install::Recursive=false -o Dpkg::Install::Recursive::Force=true install "$@"
}

remove_scaffolding() {
    local link target
    ./in-root rm /usr/sbin/policy-rc.d
    # fakechroot prefixes the target of each absolute link with $root. Remove that prefix.
    find "$root" -type l -print0 | while IFS= read -r -d '' link; do
        target=$(readlink "$link")
        if [[ $target == "$root"/* ]]; then
            printf '%s\0' "${target#"$root"}" "$link"
        fi
    done >links
    ./beside-root xargs --null --max-args=2 --no-run-if-empty ln -sfT <links
    "$root/usr/sbin/ldconfig" -r "$root"
}

lay_foundation
start_fake_root
install_packages "$@"
./in-root busybox --list >busybox-commands
remove_scaffolding
./beside-root bash "$PACK" "$root" "$PWD/busybox-commands" "$IMAGE"
