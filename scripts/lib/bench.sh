# shellcheck shell=bash
# The three local nodes that the benchmarks run on. Sourcing it moves to the top of the checkout.

if [[ -n ${FLOTILLA_BIN:-} ]]; then FLOTILLA=$(realpath "$FLOTILLA_BIN"); fi
if [[ -n ${BENCH_DIR:-} ]]; then BENCH_DIR=$(realpath "$BENCH_DIR"); fi
if [[ -n ${BENCH_RESULTS:-} ]]; then BENCH_RESULTS=$(realpath --canonicalize-missing "$BENCH_RESULTS"); fi
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
source scripts/lib/setup.sh

readonly DIR=${BENCH_DIR:-target}
# A loopback address of its own keeps the load away from any cluster that is already running.
readonly HOST=127.$((RANDOM % 254 + 1)).$((RANDOM % 254 + 1)).1
# Of nodes 1, 2 and 3.
pids=()

build_release() {
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    need_packages g++ make libclang-dev
    say "Building a release. The first one compiles RocksDB: about 15 minutes on two cores"
    # The figures are for the binary that users install, so this takes neither the prebuilt RocksDB nor any flags.
    env --unset ROCKSDB_LIB_DIR --unset RUSTFLAGS cargo build --locked --release --bin flotilla
    FLOTILLA=$(realpath "${CARGO_TARGET_DIR:-target}/release/flotilla")
}

# Hands over to module $1 of scripts/benchmarks, which starts and stops its own nodes. Any other arguments are a command
# to run it under.
run_benchmark() {
    need_python
    [[ -n ${FLOTILLA_BIN:-} ]] || build_release
    [[ -f $FLOTILLA && -x $FLOTILLA ]] || die "$FLOTILLA is not a program: set FLOTILLA_BIN to the flotilla binary"
    unset "${!FLOTILLA_@}"
    FLOTILLA_BIN=$FLOTILLA PYTHONPATH=scripts exec "${@:2}" python -m "benchmarks.$1"
}

# Sets FLOTILLA to the binary, and folder to a new one that holds the nodes' data. All goes when the script ends.
start_cluster() {
    need_packages jq
    [[ -n ${FLOTILLA_BIN:-} ]] || build_release
    mkdir -p "$DIR"
    folder=$(mktemp -d --tmpdir="$DIR" bench-XXXXXX)
    trap clean_up EXIT
    unset "${!FLOTILLA_@}"
    export FLOTILLA_BOOTSTRAP_SERVER=$HOST:23101,$HOST:23102,$HOST:23103

    say "Starting three nodes"
    local node
    for node in 1 2 3; do
        "$FLOTILLA" serve --node-id $node --data-dir "$folder/node-$node" --listen "$HOST:2310$node" \
            --peer-listen "$HOST:2320$node" --peers "1=$HOST:23201,2=$HOST:23202,3=$HOST:23203" \
            >"$folder/node-$node.log" 2>&1 &
        pids+=($!)
    done
    "$FLOTILLA" cluster status --wait 60s >/dev/null
}

clean_up() {
    local status=$?
    local running
    mapfile -t running < <(jobs -p)
    { kill -KILL "${running[@]}"; wait; } 2>/dev/null || true
    ((status == 0)) || tail --lines 20 "$folder"/node-*.log >&2 || true
    rm -rf "$folder"
}

bench() {
    "$FLOTILLA" bench "$@" --output json
}

describe_setup() {
    echo "$("$FLOTILLA" --version) on $(nproc) cores and $(stat --file-system --format %T "$folder"): 3 nodes"
}
