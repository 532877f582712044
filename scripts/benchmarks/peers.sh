# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# `extract` and `build` beside their peers, on each corpus and at each level.

# The geometric mean, over the corpora, of the time of $1 over the time of $2.
ratio() {
    local name product=1
    for name in "${corpora[@]}"; do product+=" * $(seconds "$name.$1") / $(seconds "$name.$2")"; done
    calc %.2f "($product) ^ (1 / ${#corpora[@]})"
}

bench_peers() {
    local corpora name run sizes=()
    read -ra corpora <<<"${CORPORA:-disk app docs random}"
    for name in "${corpora[@]}"; do
        say "$name"
        corpus "$name"
        measure "$name.makeself" makeself --zstd --complevel 3 --threads 0 --sha256 --tar-format gnu --tar-extra -S \
            in packed.sh bench true
        measure "$name.mksquashfs" mksquashfs in packed.sqfs -noappend -comp zstd -Xcompression-level 3
        # The tools take turns, so that a change in the machine's load meets them all.
        for ((run = 0; run < runs; run++)); do
            build "$name.build"
            rm -f packed.tzst
            measure "$name.tar" bash -o pipefail -c 'tar -cS -C in . | zstd -3 -T0 >packed.tzst'
            extract "$name.extract"
            mkdir out && measure "$name.untar" bash -o pipefail -c 'zstd -dc packed.tzst | tar -x -C out' && rm -r out
            measure "$name.unmakeself" sh packed.sh --noexec --noprogress --target out && rm -r out
            measure "$name.unsquashfs" unsquashfs -n -d out packed.sqfs && rm -r out
            measure "$name.cp" cp -a in out && rm -r out
            measure "$name.unzstd" zstd -t packed.tzst
        done
        sizes+=("$(
            row "$name" "$(find in -type f | wc -l)" "$(du -sm in | cut -f1)" \
                "$(calc '%.1f (%+.1f%%)' "$(payload packed.run) / 2^20, $(payload packed.run) / $(bytes packed.tzst) * 100 - 100")" \
                "$(calc '%.1f | %.1f | %.1f' "$(bytes packed.tzst) / 2^20, $(bytes packed.sh) / 2^20, $(bytes packed.sqfs) / 2^20")"
        )")
        rm -r in packed.*
    done
    table extract untar unmakeself unsquashfs cp -- extract 'zstd -d, tar' makeself unsquashfs 'cp -a'
    heading Corpus "extract's CPU, s" 'In the kernel, s' 'zstd -t, s' 'Cores busy'
    for name in "${corpora[@]}"; do cpu_row "$name"; done
    table build tar makeself mksquashfs -- build 'tar, zstd -T0' makeself mksquashfs
    heading Corpus Files MiB "Knarr's payload" tar.zst makeself squashfs
    printf '%s\n' "${sizes[@]}"
}

cpu_row() {
    local all
    all=$(median "$1.extract" 3)
    row "$1" "$(calc '%.2f | %.2f | %.2f | %.1f' \
        "$all, $(median "$1.extract" 4), $(median "$1.unzstd" 3), $all / $(seconds "$1.extract")")"
}

# Prints the samples before `--` under the titles after it, and each one's time relative to the first.
table() {
    local tools=("${@:1:$# / 2}") name tool cells
    heading Corpus "${@:$# / 2 + 2}"
    for name in "${corpora[@]}"; do
        cells=()
        for tool in "${tools[@]}"; do cells+=("$(cell "$name.$tool")"); done
        row "$name" "${cells[@]}"
    done
    cells=()
    for tool in "${tools[@]}"; do cells+=("$(ratio "$tool" "$1")"); done
    row 'Relative time (geometric mean)' "${cells[@]}"
}

bench_levels() {
    local level
    corpus docs
    heading Level 'Payload, MiB' build extract
    for level in 1 3 9 12 16; do
        build "build.$level" --level $level
        extract "extract.$level"
        row $level "$(calc %.1f "$(payload packed.run) / 2^20")" "$(cell "build.$level")" "$(cell "extract.$level")"
    done
}
