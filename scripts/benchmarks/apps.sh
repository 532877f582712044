# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# Products with many apps.

# Builds $3.run, release $3 of $1 apps that each have the further fields $2.
many_apps() {
    local app apps='' steps=''
    for ((app = 0; app < $1; app++)); do
        apps+="\"app$app\": App(bundle: \"small\", exec: \"serve\", health: Exec(argv: [\"/bin/true\"]), $2),"
        steps+="InstallApp(spec: \"app$app\"),"
    done
    mkdir -p small && printf '#!/bin/sh\n# %s\nexec sleep 3600\n' "$3" >small/serve && chmod +x small/serve
    echo "Installer(name: \"many\", version: \"$3\", flow: \"many.flow\", apps: {$apps})" >many.ron
    echo "[$steps]" >many.flow
    "$knarr" build many.ron --key key -o "$3.run" >log 2>&1 || die "cannot build: $(tail log)"
}

bench_apps() {
    local fields count run command few many options=(--root many --yes --trust key.pub)
    heading Apps Command 'CPU for 50' 'CPU for 500' Ratio
    for fields in '' 'writes: []'; do
        for count in 50 500; do
            many_apps $count "$fields" 1.0.0 && many_apps $count "$fields" 2.0.0
            for ((run = 0; run < runs; run++)); do
                measure "install.$count" ./1.0.0.run install "${options[@]}"
                measure "upgrade.$count" ./2.0.0.run install "${options[@]}"
                measure "restart.$count" ./2.0.0.run restart "${options[@]}"
                measure "uninstall.$count" ./2.0.0.run uninstall --purge "${options[@]}"
            done
        done
        for command in install upgrade restart uninstall; do
            few=$(median $command.50 3) many=$(median $command.500 3)
            row "${fields:-no writes}" $command "$few s" "$many s" "$(calc %.1f "$many / $few")"
            rm samples/$command.{50,500}
        done
    done
}
