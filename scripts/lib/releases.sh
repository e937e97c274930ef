# shellcheck shell=bash
# Builds earlier releases from git. Source it after setup.sh.

# The commit of release 0.1.0. Each release sets this to its own commit once it is out.
# shellcheck disable=SC2034 # for the script that sourced this file
readonly PREVIOUS_RELEASE=5b434a94d3b4e9aa1a54fcc4b96a1569ff9c3707

# Sets RELEASE_BINARY to the debug binary of commit $1, which is built the first time and then kept in the cache.
need_release() {
    # Even a binary from the cache needs this, because it may be linked to the prebuilt RocksDB.
    need_rust
    need_cached_build "$1" flotilla build_debug
}

# Sets RELEASE_BINARY to the binary that users of commit $1 installed, which is kept in the same way.
need_optimized_release() {
    need_cached_build "$1" flotilla-optimized build_optimized
}

# Sets RELEASE_BINARY to the cache's file $2 for commit $1. If there is none yet, function $3 builds it.
need_cached_build() {
    local commit
    if ! commit=$(git rev-parse --verify --quiet --end-of-options "$1^{commit}"); then
        [[ $(git rev-parse --is-shallow-repository) != true ]] ||
            die "this clone is shallow, and lacks commit $1: run 'git fetch --unshallow', then try again"
        die "git knows no commit '$1' here, and an earlier release is built from the project's history"
    fi
    RELEASE_BINARY=$CACHE_DIR/releases/$commit/$2
    mkdir -p "${RELEASE_BINARY%/*}"
    {
        flock 9
        [[ -x $RELEASE_BINARY ]] || build_commit "$commit" "$RELEASE_BINARY" "$3"
    } 9>"$CACHE_DIR/releases/lock"
}

# Has function $3 build commit $1 in a scratch folder, and move its binary to $2. The checkout's own build is only read.
build_commit() (
    say "Building commit $1"
    scratch=$(mktemp --directory "$CACHE_DIR/releases/build-XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    # With the commit's date on the files, cargo would take a copied build of other source for up to date.
    git archive "$1" | tar --extract --touch --directory "$scratch"
    "$3" "$scratch" "$2"
)

# Builds the source in folder $1, and moves its binary to $2.
build_debug() {
    copy_profiles "$1/Cargo.toml"
    copy_built_dependencies "$1/target"
    cd "$1" || exit
    CARGO_TARGET_DIR=target CARGO_INCREMENTAL=0 cargo build --locked --workspace --bin flotilla
    mv target/debug/flotilla "$2"
}

# As build_debug, but with the source's own release profile, RocksDB from source, and no flags.
build_optimized() {
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    need_packages g++ make libclang-dev
    cd "$1" || exit
    env --unset ROCKSDB_LIB_DIR --unset RUSTFLAGS CARGO_TARGET_DIR=target cargo build --locked --release --bin flotilla
    mv target/release/flotilla "$2"
}

# Gives manifest $1 the checkout's build profiles in the place of its own. Under others, every dependency is built again.
copy_profiles() {
    awk '/^\[/ { is_profile = /^\[profile\./ } is_profile == (FILENAME == "Cargo.toml")' "$1" Cargo.toml >"$1.new"
    mv "$1.new" "$1"
}

# Copies the checkout's debug build, if there is one, to target folder $1, without Flotilla's own crates.
copy_built_dependencies() {
    local target=${CARGO_TARGET_DIR:-target}
    [[ -d $target/debug ]] || return 0
    mkdir "$1"
    # Cargo compares the times of files, and this format keeps them exactly.
    tar --create --directory "$target" --format posix --exclude debug/incremental --exclude '*flotilla*' debug |
        tar --extract --directory "$1"
}
