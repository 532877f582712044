# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# Images beside `docker save` and `docker load`.

# Runs inside the system with Docker, in a folder that has each image as a tar.
load_images() {
    local name names=() services='' run started event site=(--yes --trust key.pub)
    for name in *.tar; do
        name=${name%.tar} && names+=("bench/$name")
        case $name in
            system | python) docker import "$name.tar" "bench/$name" ;;
            *) docker load -i "$name.tar" ;;
        esac >log
        services+="$name: {image: bench/$name, pull_policy: never, entrypoint: [sleep, infinity], init: true},"
        rm "$name.tar"
    done
    echo "services: {$services}" >compose.yaml
    echo '[InstallApp(spec: "bench")]' >flow.ron
    echo 'Installer(name: "bench", version: "1", flow: "flow.ron", apps: {"bench": Compose()})' >knarr.ron
    KNARR_CACHE=cache build images.build
    docker save "${names[@]}" >saved && bytes saved >samples/plain
    gzip saved && bytes saved.gz >samples/gzip
    ./packed.run inspect --json >samples/inspect
    for ((run = 0; run < runs; run++)); do
        docker image prune --all --force >log
        measure images.docker docker load -i saved.gz
        docker image prune --all --force >log
        started=$EPOCHREALTIME
        /usr/bin/time -f %M -o usage ./packed.run install --json "${site[@]}" | while read -r event; do
            [[ $event != *'"task"'* ]] || echo "$(calc %f "$EPOCHREALTIME - $started") $event"
        done >tasks
        echo "$(grep -A 1 'Loading' tasks | awk 'END { print $1 }') $(cat usage)" >>samples/images.knarr
        ./packed.run uninstall --purge "${site[@]}" >log 2>&1
    done
}

bench_images() {
    local name room
    need_packages skopeo jq busybox-static
    "$top/examples/compose/prepare" example
    mkdir -p machine/bin/samples
    cp "$knarr" "$knarr-stub" key key.pub "$(conda_rig compose docker-compose)/bin/docker-compose" machine/bin/
    for name in postgres redis web nginx; do
        skopeo copy --quiet "oci:example/images/$name.oci" "docker-archive:machine/bin/$name.tar:bench/$name"
    done
    as_root tar -c -C "$("$top/scripts/engines")/tree" . >machine/bin/system.tar
    corpus app && install -D "$(command -v busybox)" in/bin/sleep && tar -c -C in . >machine/bin/python.tar && rm -r in
    install -D /usr/bin/time machine/upper/usr/bin/time
    as_root env KNARR_RIGS="$rigs" "$top/scripts/under-manager" docker machine bash -euo pipefail -c \
        "$(declare -f die calc measure build bytes load_images); cd /usr/local/bin; knarr=knarr runs=$runs; load_images"
    cp machine/bin/samples/* samples/ && as_root rm -rf machine
    room=$(jq '[.parts[] | select(.name | test("^(images|layers)/")).packed_bytes] | add' samples/inspect)
    heading "$(($(cat samples/plain) >> 20)) MiB of images" Knarr 'docker save, gzip, docker load' Ratio
    row 'Room, MiB' "$(calc '%.1f | %.1f | %.2f' "$room / 2^20, $(cat samples/gzip) / 2^20, $room / $(cat samples/gzip)")"
    row 'From the file to loaded images' "$(cell images.knarr)" "$(cell images.docker)" \
        "$(calc %.2f "$(seconds images.docker) / $(seconds images.knarr)")"
}
