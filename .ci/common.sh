# shellcheck shell=bash
# Functions that the scripts in this folder share. Each script runs from the top of the repository.

# shellcheck disable=SC2034 # The scripts that source this file use it.
linger=${CARGO_TARGET_DIR:-target}/debug/linger

stage() {
    echo "== $1 (at $SECONDS s)"
}

# Installs the linters. The tests install the host packages that they need themselves.
install_tools() {
    local package wanted=(gcc libc6-dev shellcheck pyflakes3 mypy black) missing=() as_root=(env)
    # mypy needs the types of what the witness in tests/libraries imports.
    wanted+=(python3-cryptography)
    command -v npx >/dev/null || wanted+=(npm)
    command -v go >/dev/null || wanted+=(golang-go)
    for package in "${wanted[@]}"; do
        if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) != installed ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]})); then
        ((EUID == 0)) || as_root=(sudo)
        # One broken third-party source fails the update, and need not stop the installation.
        "${as_root[@]}" apt-get -q update || true
        "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600 \
            install -y --no-install-recommends "${missing[@]}"
    fi
    cargo fmt --version || rustup component add rustfmt
    cargo clippy --version || rustup component add clippy
}

# Always builds the whole workspace, because a part of it would get other features of the
# dependencies, and Cargo would compile them again.
build_tests() {
    cargo test --locked --workspace --no-run
}

# Takes the arguments of `cargo test`. It uses one thread more than there are cores, because a test
# often waits for a build that another test has started.
run_tests() {
    RUST_TEST_THREADS=$(($(nproc) + 1)) cargo test --locked --workspace "$@"
}

# Linux is built without -Werror, so that a newer compiler cannot break the build for users.
check_kernel_warnings() {
    local logs=${LINGER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/linger}/logs status=0
    grep --no-filename '\.[ch]:[0-9:]* warning:' "$logs"/kernel-*.log || status=$?
    # Status 1 means that grep read the logs and found no warning.
    ((status == 1))
}

# Takes the names of the stages that failed, and ends the script.
conclude() {
    if (($#)); then
        stage "failed: $*"
        exit 1
    fi
    stage "passed"
}
