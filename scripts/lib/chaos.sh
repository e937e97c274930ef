# shellcheck shell=bash
# What the chaos scripts share. Source it after setup.sh.

# Sets FLOTILLA to the binary under test and CHAOS_RUNNER to the tests' executable. FLOTILLA_TEST_BINARY and CHAOS_RUNNER
# may name prebuilt ones, and with both there is no call to cargo.
need_chaos_binaries() {
    need_packages gcc libc6-dev
    need_python
    if [[ -n ${FLOTILLA_TEST_BINARY:-} ]]; then
        FLOTILLA=$(realpath --canonicalize-existing "$FLOTILLA_TEST_BINARY")
    else
        need_flotilla
    fi
    if [[ -z ${CHAOS_RUNNER:-} ]]; then
        need_rust
        say "Building the tests"
        # Without the binary, cargo would give some dependencies other settings than scripts/test has built them with.
        CHAOS_RUNNER=$(cargo build --locked --workspace --bin flotilla --test process --message-format json-render-diagnostics |
            sed --quiet --regexp-extended 's|.*"executable":"([^"]*/process-[^"]*)".*|\1|p')
    fi
    [[ -x $CHAOS_RUNNER ]] || die "CHAOS_RUNNER is '$CHAOS_RUNNER', which is not the tests' executable"
    export CHAOS_RUNNER FLOTILLA_TEST_BINARY=$FLOTILLA
}

check_seed() {
    [[ $CHAOS_SEED =~ ^[0-9]{1,19}$ ]] || die "--seed takes a number of up to 19 digits, not '$CHAOS_SEED'"
}

# Takes the full name of a test that only a script runs.
run_ignored_test() {
    # A name that matches no test would count as a pass.
    [[ $("$CHAOS_RUNNER" --list --ignored --exact "$1") == "$1"* ]] || die "$CHAOS_RUNNER has no ignored test $1"
    "$CHAOS_RUNNER" --ignored --no-capture --exact "$1"
}
