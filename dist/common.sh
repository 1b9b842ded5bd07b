# shellcheck shell=bash
# What the archive and the bundle share. This sets `top`, `LINGER`, `version` and `work`.

top=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
target=${CARGO_TARGET_DIR:-$top/target}
if [[ -z ${LINGER:-} ]]; then
    cargo build --release --locked --manifest-path "$top/Cargo.toml"
    LINGER=$target/release/linger
fi
# shellcheck disable=SC2034 # The scripts that source this file use it.
version=$("$LINGER" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree

# Writes standard input to the path $1 in the tree, with the mode $2.
add() {
    install -D -m "${2:-644}" /dev/stdin "$tree/$1"
}

add_docs() {
    local file
    "$LINGER" header | add include/linger.h
    "$LINGER" manual | add share/man/man1/linger.1
    "$LINGER" schema | add share/linger/scenario.schema.json
    "$LINGER" completions bash | add share/bash-completion/completions/linger
    "$LINGER" completions zsh | add share/zsh/site-functions/_linger
    "$LINGER" completions fish | add share/fish/vendor_completions.d/linger.fish
    shopt -s globstar
    for file in "$top"/{README.md,LICENSE,client/LICENSE,{defences,examples}/README.md,docs/**/*.{md,png}}; do
        add "share/doc/linger/${file#"$top"/}" <"$file"
    done
}

# Packs the tree under the name $1 into the folder $2, and prints the archive's path. The POSIX format
# keeps the exact times, by which linger knows that a cache entry has not changed.
pack() {
    local name=$1 folder=${2:-$target}
    mkdir -p "$folder"
    mv "$tree" "$work/$name"
    tar --create --gzip --format=posix --sparse --sort=name --owner=0 --group=0 \
        --mode=go=rX --file "$folder/$name.tar.gz" --directory "$work" "$name"
    echo "$folder/$name.tar.gz"
}
