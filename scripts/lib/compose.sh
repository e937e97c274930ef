# shellcheck shell=bash
# Runs docker-compose.yml as a project of this shell's own, from the image $IMAGE. Source it after setup.sh.

readonly PROJECT=flotilla-test-$$
readonly IMAGE=flotilla-test:$$
readonly BROKERS=(broker-1 broker-2 broker-3)
# More flags for compose, such as another --file.
overrides=()

need_compose() {
    docker info >/dev/null || die "this needs a Docker engine"
    if docker compose version >/dev/null 2>&1; then
        compose_command=(docker compose)
    else
        have docker-compose || need_packages docker-compose
        compose_command=(docker-compose)
    fi
}

compose() {
    FLOTILLA_IMAGE=$IMAGE "${compose_command[@]}" --project-name "$PROJECT" --file docker-compose.yml "${overrides[@]}" "$@"
}

on_host() {
    timeout 120 "$FLOTILLA" "$@" --bootstrap-server localhost:9092,localhost:9093,localhost:9094
}

inspect() {
    docker inspect --format "$2" "$(compose ps --quiet "$1")"
}

up() {
    local broker deadline=$((SECONDS + 120))
    compose up --detach --no-build
    for broker in "${BROKERS[@]}"; do
        until [[ $(inspect "$broker" '{{.State.Health.Status}}') == healthy ]]; do
            ((SECONDS < deadline)) || die "$broker did not become healthy"
            sleep 0.5
        done
    done
    on_host cluster status --wait 60s
}

down() { compose down; }
stop_broker() { compose stop "$1"; }
kill_broker() { docker kill "$(compose ps --quiet "$1")"; }
user_of() { compose exec -T "$1" stat --format %u /proc/1; }
published_on() { inspect "$1" '{{range .NetworkSettings.Ports}}{{range .}}{{println .HostIp}}{{end}}{{end}}'; }
show_logs() { compose logs --tail 30; }

# Runs the image with the settings and the volume of broker $1. The other arguments are the command.
run_as_broker() {
    compose run --rm --no-deps -T "$@"
}

# Runs a container on the compose network. The arguments are those of `docker run`.
run_on_network() {
    timeout 120 docker run --rm --network "${PROJECT}_default" "$@"
}

# Removes the container of broker $1, and the volume $2.
destroy_broker() {
    compose rm --stop --force "$1"
    docker volume rm "${PROJECT}_$2"
}

remove_cluster() {
    compose down --volumes --timeout 1 || true
    docker image rm "$IMAGE" >/dev/null
}
