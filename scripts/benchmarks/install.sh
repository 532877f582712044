# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# `install` beside `extract`, and beside what an operator would do by hand.

# Builds packed.run, whose app has the files of `in` and stays up.
build_app() {
    printf '#!/bin/sh\nexec sleep 3600\n' >in/serve && chmod +x in/serve
    echo '[InstallApp(spec: "bench")]' >app.flow
    echo 'Installer(name: "bench", version: "1.0.0", flow: "app.flow",
        apps: {"bench": App(bundle: "in", exec: "serve", health: Exec(argv: ["/bin/true"]))})' >app.ron
    rm -f packed.run && "$knarr" build app.ron --key key -o packed.run >log 2>&1
}

remove_site() { ./packed.run uninstall --purge --yes --root "$1" >log 2>&1 && rm -r "$1"; }

# How many times a command reads packed.run.
reads_of() {
    strace -DDD -ff -qq -y -s0 -o trace -e trace=read,pread64,copy_file_range "$@" --yes --trust key.pub --root site >log 2>&1
    cat trace.* | awk -v size="$(bytes packed.run)" '/packed\.run>/ { all += $NF } END { printf "%.2f", all / size }'
    remove_site site && rm trace.*
}

# The columns of one corpus. $2 is a folder on ext4.
install_row() {
    local run options=(install --yes --trust key.pub --root)
    corpus "$1" && build_app
    tar -cS -C in . | zstd -3 -T0 >packed.tzst && rm -r in
    for ((run = 0; run < runs; run++)); do
        extract "$1.extract"
        measure "$1.install" ./packed.run "${options[@]}" site && remove_site site
        sync -f "$2" && measure "$1.synced" ./packed.run "${options[@]}" "$2/site" && remove_site "$2/site"
        mkdir "$2/out" && sync -f "$2"
        measure "$1.hand" bash -o pipefail -c "sha256sum packed.tzst && zstd -dc packed.tzst | tar -x -C $2/out && sync -f $2"
        rm -r "$2/out"
    done
    row "$1" "$(reads_of ./packed.run install), $(reads_of "$knarr" install packed.run)" \
        "$(calc '%.2f | %.2f' "$(median "$1.install" 3), $(median "$1.install" 3) / $(median "$1.extract" 3)")" \
        "$(cell "$1.synced")" "$(calc '%.2f s | %.2f' "$(seconds "$1.hand"), $(seconds "$1.hand") / $(seconds "$1.synced")")"
}

bench_install() {
    local name disk corpora
    read -ra corpora <<<"${CORPORA:-disk app docs random}"
    disk=$(on_disk)
    heading Corpus 'Reads of the medium: itself, by knarr' 'CPU, s' 'Times extract' 'install on ext4' 'By hand' 'Times as fast'
    for name in "${corpora[@]}"; do install_row "$name" "$disk"; done
    row 'Geometric mean' '' '' '' '' '' "$(ratio hand synced)"

    for ((name = 0; name < 500; name++)); do mkdir -p in/$name && seq 1000 | split -a 3 -l 1 - in/$name/; done
    build_app && rm -r in
    measure many ./packed.run install --yes --trust key.pub --root site && remove_site site
    heading 'install of' 'Time and memory'
    row '500,000 files' "$(cell many)"

    mkdir in other && head -c 100MB /dev/urandom >in/large && cp in/large other/copy
    heading 'Two apps with the same 100 MB' 'Payload, MB'
    for name in other in; do
        echo "Installer(name: \"bench\", version: \"1\", flow: \"app.flow\",
            apps: {\"a\": App(bundle: \"in\", exec: \"/bin/true\"), \"b\": App(bundle: \"$name\", exec: \"/bin/true\")})" >app.ron
        echo '[InstallApp(spec: "a"), InstallApp(spec: "b")]' >app.flow
        "$knarr" build app.ron --key key -o packed.run >log 2>&1
        row "$([ $name = in ] && echo 'One bundle' || echo 'One file')" "$(calc %.1f "$(payload packed.run) / 1e6")"
    done
    rm -r in other packed.*
}
