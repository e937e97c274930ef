# shellcheck shell=bash
# Installs what the other scripts need, if it is missing. Source it from the top of the checkout.

readonly ROCKSDB_VERSION=11.8.1
readonly CACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/flotilla

say() {
    printf '\n==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "there is no sudo here; run this as root, then try again: $*"
    fi
}

# Takes Debian package names.
need_packages() {
    if ! have apt-get; then
        say "This is not Debian, so these or their equivalents must already be installed: $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the packages may well come from another.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# Readies this shell for cargo.
need_rust() {
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    have cargo || die "cargo is not on the PATH; install Rust first"
    need_packages g++ make libclang-dev
    if [[ -z ${ROCKSDB_LIB_DIR:-} ]] && ! find_prebuilt_rocksdb; then
        say "No prebuilt RocksDB, so the first build compiles it: about 15 minutes on two cores"
        return
    fi
    local rpath="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
    [[ ${RUSTFLAGS:-} == *"$rpath"* ]] || export RUSTFLAGS=${RUSTFLAGS:+$RUSTFLAGS }$rpath
}

# Sets ROCKSDB_LIB_DIR to conda-forge's build, and fails if that cannot be had.
find_prebuilt_rocksdb() {
    install_from_conda rocksdb "$ROCKSDB_VERSION" || return 1
    export ROCKSDB_LIB_DIR=$CACHE_DIR/rocksdb-$ROCKSDB_VERSION/lib
}

# Puts version $2 of conda-forge's package $1 in $CACHE_DIR/$1-$2, and fails if that cannot be had.
install_from_conda() {
    local prefix=$CACHE_DIR/$1-$2 installer
    # A package is recorded only once its files are in place, so an interrupted install is done again.
    ! compgen -G "$prefix/conda-meta/$1-*.json" >/dev/null || return 0
    installer=$(command -v micromamba || command -v conda) || return 1
    say "Installing $1 $2 into $prefix"
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" >&2
}

# With all of the workspace and one small test selected, dependencies get the features that they have in the tests, and
# so are built only once.
build_flotilla() {
    cargo build --locked --workspace --bin flotilla --test version
}

build_simulator() {
    cargo build --locked --profile sim --package flotilla-sim
}

# Builds the debug binary, and sets FLOTILLA to its path.
need_flotilla() {
    need_rust
    say "Building flotilla"
    build_flotilla
    # shellcheck disable=SC2034 # for the script that sourced this file
    FLOTILLA=$(realpath "${CARGO_TARGET_DIR:-target}/debug/flotilla")
}

# Puts a Python with the pinned packages first on the PATH.
need_python() {
    local pins venv
    pins=$(cat scripts/requirements.txt examples/python/requirements.txt | sha256sum)
    venv=$CACHE_DIR/python-${pins:0:12}
    [[ -x $venv/bin/python ]] || rm -f "$venv/complete"
    install_once "$venv" install_python
    PATH=$venv/bin:$PATH
}

install_python() {
    need_packages python3 python3-venv
    say "Installing Python packages into $1"
    python3 -m venv --clear "$1"
    "$1/bin/pip" install --quiet --requirement scripts/requirements.txt >&2
}

# Puts promtool on the PATH. Installing Debian's package would also start a Prometheus server, so it is only unpacked.
need_promtool() {
    local prefix=$CACHE_DIR/prometheus package=prometheus scratch
    PATH=$PATH:$prefix/usr/bin
    ! have promtool || return 0
    have apt-get || die "the tests need promtool, which comes with Prometheus"
    say "Unpacking promtool into $prefix"
    as_root apt-get update -qq >&2 || true
    # Later releases of Debian give it a package of its own.
    [[ -z $(apt-cache search --names-only '^promtool$') ]] || package=promtool
    mkdir -p "$CACHE_DIR"
    scratch=$(mktemp -d "$prefix.XXXXXX")
    (cd "$scratch" && apt-get download -qq "$package" >&2 && dpkg-deb --extract ./*.deb files)
    rm -rf "$prefix"
    mv "$scratch/files" "$prefix"
    rm -rf "$scratch"
}

# Sets KAFKA_JARS to a folder with Apache Kafka's broker, client and tools, from Maven Central.
need_kafka() {
    local pom=scripts/benchmarks/pom.xml pins
    pins=$(sha256sum <$pom)
    export KAFKA_JARS=$CACHE_DIR/kafka-${pins:0:12}
    # A benchmark's program is run from its source.
    have javac || need_packages default-jdk-headless
    install_once "$KAFKA_JARS" install_kafka "$pom"
}

install_kafka() {
    have mvn || need_packages maven
    say "Installing Apache Kafka into $1"
    mvn --batch-mode --quiet --file "$2" dependency:copy-dependencies -DoutputDirectory="$1" >&2
}

# Maven, and a JDK of release 17 or later.
need_maven() {
    have javac || need_packages default-jdk-headless
    have mvn || need_packages maven
}

# Maven's runs are too short to gain from the optimizing compiler.
maven() {
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" mvn --batch-mode --no-transfer-progress "$@"
}

# Fills the folder $1 by calling $2 with it and any further arguments, unless that has been done. Tests that run side by
# side may all get here.
install_once() {
    mkdir -p "$CACHE_DIR"
    {
        flock 9
        [[ ! -e $1/complete ]] || return 0
        "$2" "$1" "${@:3}"
        touch "$1/complete"
    } 9>"$1.lock"
}
