# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# Very large files, and very many.

# Builds from `in`, which it then deletes, and extracts.
there_and_back() {
    local run
    for ((run = 0; run < ${2:-$runs}; run++)); do build "build $1"; done
    rm -r in
    measure "extract $1" ./packed.run extract --trust key.pub --to out
    local taken
    taken=$(du -sm out | cut -f1)
    rm -r out
    for ((run = 1; run < ${2:-$runs}; run++)); do extract "extract $1"; done
    row "$1" "$(cell "build $1")" "$(median "build $1" 3)" "$(cell "extract $1")" "$(median "extract $1" 3)" "$taken"
}

repeat() { for _ in $(seq "$1"); do cat "$2"; done; }

# Extracts packed.run, by turns with ten extracts of tenth.run that are all kept. So both need as much fresh memory.
whole_and_tenths() {
    local run
    for ((run = 0; run < runs; run++)); do
        measure "tenths $1" bash -c 'seq 10 | xargs -I N ./tenth.run extract --trust key.pub --to out/N' && rm -r out
        extract "whole $1"
    done
    rm tenth.run
    tenths+=("$(row "$1" "$(cell "whole $1")" "$(cell "tenths $1")" \
        "$(calc %.1f "10 * $(seconds "whole $1") / $(seconds "tenths $1")")")")
}

bench_scale() {
    local count run tenths=()
    corpus docs
    { tar -c in || true; } 2>/dev/null | head -c 64M >text
    rm -r in
    heading Input build 'CPU, s' extract 'CPU, s' 'MiB on disk'
    mkdir in && repeat 16 text >in/file && there_and_back '1 GiB file'
    mv packed.run tenth.run
    mkdir in && repeat 160 text >in/file && there_and_back '10 GiB file' 1
    whole_and_tenths '10 GiB file'
    mkdir in && truncate -s 100G in/file
    for count in {0..15}; do dd if=text of=in/file bs=64M seek=$((count * 100)) conv=notrunc status=none; done
    there_and_back '100 GiB image that holds 1 GiB'
    for count in 50 500; do
        for ((run = 0; run < count; run++)); do
            mkdir -p in/$run
            dd if=text bs=100000 skip=$run count=1 status=none | split -a 3 -b 100 - in/$run/
        done
        there_and_back "$count,000 files"
        [ $count = 500 ] || mv packed.run tenth.run
    done
    whole_and_tenths '500,000 files'
    heading Input 'One extract' 'Ten of a tenth' 'Times a tenth'
    printf '%s\n' "${tenths[@]}"

    head -c 64M /dev/urandom >noise
    mkdir in && repeat 64 noise >in/file && build build.4g && rm -r in
    heading 'On a 4 GiB installer' Time 'KiB read, all files together'
    glance inspect ./packed.run inspect
    glance 'extract modules/Small' ./packed.run extract --trust key.pub --to out modules/Small
    rm packed.run noise text
}

glance() {
    local run
    for ((run = 0; run < runs; run++)); do measure "${1%% *}" "${@:2}" && rm -rf out; done
    strace -ff -o trace -e trace=read,pread64 "${@:2}" >log 2>&1
    row "$1" "$(calc '%.0f ms' "$(seconds "${1%% *}") * 1000")" \
        "$(awk '{ n += $NF } END { print int(n / 1024) }' trace.*)"
    rm -rf out trace.*
}
