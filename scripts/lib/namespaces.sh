# shellcheck shell=bash
# Runs the compose files without a Docker engine, through scripts/containers. Source it after compose.sh: it replaces the
# functions there that need an engine.

readonly COMPOSE_VERSION=5.5.1

# Only `config` is used, which needs no engine. Version 1 of Compose cannot print it as JSON.
need_compose() {
    if docker compose version >/dev/null 2>&1; then
        compose_command=(docker compose)
        return
    fi
    install_from_conda docker-compose "$COMPOSE_VERSION" ||
        die "this needs Compose 2 or later: install Docker's compose plugin, or micromamba, which can fetch it"
    # shellcheck disable=SC2034 # for compose.sh
    compose_command=("$CACHE_DIR/docker-compose-$COMPOSE_VERSION/bin/docker-compose")
}

in_namespaces() {
    [[ -n ${CONTAINERS_STATE:-} ]]
}

# Replaces this shell with a command that has a network, processes and a /run of its own. The kernel removes them all when
# the command ends or is killed. Its temporary files are in that /run, which is in memory.
exec_in_namespaces() {
    local state=/run/containers sandbox=() advice="run this where root may make namespaces, or start a Docker engine"
    need_packages bubblewrap iproute2 python3 socat
    if ((EUID != 0)); then
        # The brokers' user is not the caller, so it takes one of the caller's subordinate ids.
        need_packages uidmap
        sandbox=(unshare --map-root-user --map-auto)
        advice="a plain user needs user namespaces, util-linux 2.38, and ranges in /etc/subuid and /etc/subgid; or run this as root"
    fi
    sandbox+=(bwrap --unshare-net --unshare-pid --die-with-parent --cap-add ALL --dev-bind / / --proc /proc --tmpfs /run)
    "${sandbox[@]}" true || die "there is no Docker engine, and namespaces cannot be made: $advice"
    CONTAINERS_STATE=$state TMPDIR=$state PATH=$PATH:/usr/sbin:/sbin exec "${sandbox[@]}" --dir "$state" "$@"
}

containers() {
    PYTHONPATH=scripts timeout 120 python3 -B -m containers "$@"
}

# Follows the Dockerfile, with the binary $1 in place of what its build stage makes.
build_root_from_binary() {
    say "Packing $1 as the Dockerfile says"
    compose config --format json | containers build "$1"
}

up() {
    compose config --format json | containers up
    on_host cluster status --wait 60s
}

down() { containers down; }
stop_broker() { containers stop "$1"; }
kill_broker() { containers kill "$1"; }
user_of() { containers user-of "$1"; }
published_on() { containers published-on "$1"; }
run_as_broker() { containers run-service "$@"; }
run_on_network() { containers run "$@"; }
show_logs() { tail --lines 30 "$CONTAINERS_STATE"/logs/*; }

destroy_broker() {
    containers stop "$1"
    containers remove-volume "$2"
}

# The cluster ends with the namespaces.
remove_cluster() { :; }
