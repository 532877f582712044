# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# How long an upgrade stops an app that has much data.

# An app that keeps writing to every hundredth of its files, and notes when it is started and when it is told to stop.
writer() {
    mkdir -p writer
    cat >writer/run <<'SH'
#!/bin/sh
date +%s.%N >"$KNARR_LOG_DIR/started"
exec /usr/bin/python3 write.py
SH
    chmod +x writer/run
    cat >writer/write.py <<'PYTHON'
import os, random, signal, sys, time

def stop(*_):
    with open(os.environ["KNARR_LOG_DIR"] + "/stopped", "w") as note:
        print(time.time(), file=note)
    sys.exit()

signal.signal(signal.SIGTERM, stop)
os.chdir(os.environ["KNARR_DATA_DIR"])
files = [os.open(name, os.O_WRONLY) for name in sorted(os.listdir())[::100]]
while True:
    for file in files:
        os.pwrite(file, os.urandom(4096), random.randrange(256) * 4096)
    time.sleep(0.1)
PYTHON
    echo '[InstallApp(spec: "writer")]' >writer.flow
    echo "$1" >writer/release
    echo "Installer(name: \"bench\", version: \"1.0.$1\", flow: \"writer.flow\",
        apps: {\"writer\": App(bundle: \"writer\", exec: \"run\")})" >writer.ron
    "$knarr" build writer.ron --key key -o writer.run >log 2>&1 || die "cannot build: $(tail log)"
}

# Upgrades that app with $2 files on a new file system of the kind $1. It is a shell of its own, for the sake of its trap.
pause_row() (
    site=(--root "$work/disk/site") data=disk/site/var/lib/writer notes=disk/site/var/log/writer
    image=$(mktemp "$target/bench.XXXXXX")
    trap './writer.run uninstall --yes "${site[@]}" >log 2>&1 || true; as_root umount disk || true; rm "$image"' EXIT
    truncate -s $(($2 * 22 / 10 + 1024))M "$image"
    "mkfs.$1" -q "$image"
    mkdir -p disk && as_root mount -o loop "$image" disk && as_root chown "$(id -u)" disk
    writer 0
    measure "install $*" ./writer.run install --yes --trust key.pub --service-manager detached "${site[@]}"
    ./writer.run stop --yes "${site[@]}" >log 2>&1
    head -c "$2M" /dev/urandom | split -a 5 -b 1M - $data/
    ./writer.run start --yes "${site[@]}" >log 2>&1
    for ((run = 1; run <= runs; run++)); do
        # The last upgrade's snapshot would take a third share of the disk.
        rm -rf disk/site/var/lib/knarr/snapshots
        writer $run && sync -f disk && sleep 3
        measure "upgrade $*" ./writer.run install --yes "${site[@]}"
        calc '%f\n' "$(cat $notes/started) - $(cat $notes/stopped)" >>"samples/pause $*"
    done
    row "$1" "$2" "$(calc '%.2f s' "$(seconds "pause $*")")" "$(cell "upgrade $*")"
)

bench_pause() {
    local kind count
    need_packages python3 mount e2fsprogs xfsprogs btrfs-progs
    heading 'File system' 'Files of 1 MiB' 'From stop to start' 'Whole upgrade'
    for kind in ${FILE_SYSTEMS:-ext4 xfs}; do
        for count in ${FILES:-2000 20000}; do pause_row "$kind" "$count"; done
    done
}
