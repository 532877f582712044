# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# Backup and restore beside tar and zstd.

# Whoever reads a file first has to update its access time, or to bring it back into the page cache.
read_all() { tar -c -C "$1" . | wc -c >log; }

# Backs up and restores, in the folder $1, an app whose data is $2 copies of the first 200 MiB of the corpus `app`.
# Knarr flushes what it writes, and so do its peers here.
backup_row() {
    local run copy data=$1/site/var/lib/app0 options=(--root "$1/site" --yes --trust key.pub)
    ./1.0.0.run install "${options[@]}" >log 2>&1
    for ((copy = 0; copy < $2; copy++)); do cp -a tenth "$data/$copy"; done
    read_all "$data"
    sync -f "$1" && sleep 3
    for ((run = 0; run < runs; run++)); do
        rm -f "$1/backup" "$1/data.tzst"
        read_all "$data"
        measure backup "$1/site/usr/local/sbin/many-ctl" backup -o "$1/backup"
        read_all "$data"
        measure tar bash -o pipefail -c "tar -cS -C $data . | zstd -T0 >$1/data.tzst && sync $1/data.tzst"
    done
    for ((run = 0; run < runs; run++)); do
        ./1.0.0.run uninstall --purge "${options[@]}" >log 2>&1 && mkdir "$1/out" && sync -f "$1"
        measure untar bash -o pipefail -c "zstd -dc $1/data.tzst | tar -x -C $1/out && sync -f $1"
        rm -r "$1/out" && sync -f "$1"
        measure restore ./1.0.0.run restore "$1/backup" "${options[@]}"
    done
    row "$(df --output=fstype "$1" | tail -n 1)" "$(du -sm "$data" | cut -f1) MiB in $(find "$data" -type f | wc -l) files" \
        "$(cell backup)" "$(cell tar)" "$(cell restore)" "$(cell untar)" \
        "$(calc '%.0f, %.0f' "$(bytes "$1/backup") / 2^20, $(bytes "$1/data.tzst") / 2^20")"
    ./1.0.0.run uninstall --purge "${options[@]}" >log 2>&1
    rm -r samples/{backup,tar,restore,untar} "${1:?}"/*
}

bench_backup() {
    local place
    corpus app
    mkdir tenth memory
    { tar -c --sort=name -C in . || true; } 2>/dev/null | head -c 200M | { tar -x -C tenth 2>/dev/null || true; }
    rm -r in
    many_apps 1 '' 1.0.0
    ln -s "$(on_disk)" disk.link
    heading 'File system' Data backup 'tar, zstd -T0' restore 'zstd -d, tar' 'MiB of each file'
    for place in disk.link/ memory; do
        backup_row $place 1
        runs=$(((runs + 1) / 2)) backup_row $place 10
    done
    rm -r tenth memory
}
