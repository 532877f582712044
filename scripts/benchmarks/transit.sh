# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# Patches and parity.

# Unpacks into $1 the oldest (tail) or newest (head) release of each named package that apt offers, backports aside.
unpack_packages() {
    local package
    for package in "${@:3}"; do
        apt-get download -qq "$package=$(apt-cache madison "$package" | awk '!/backports/ { print $3 }' | "$2" -1)" 2>log
        dpkg-deb -x "$package"_*.deb "$1" && rm "$package"_*.deb
    done
    rm -rf "${1:?}/usr/share"
}

# Writes the files under $1 into the root file system of a copy of the guest, called $2.
guest_with() {
    qemu-img convert -O raw "$("$top/scripts/guest")/disk.qcow2" raw
    find "$1" -type f -printf 'cd /\ncd /%P/..\nrm %f\nwrite %p %f\n' | sed 's|/[^/]*/\.\.$|/|' >commands
    PATH=$PATH:/usr/sbin debugfs -w -f commands "raw?offset=$((16 << 20))" >log 2>&1
    qemu-img convert -O qcow2 raw "$2" && rm raw
}

# Builds $1.run from the app $2 and the disk $3, and unpacks its payload to $1.tar.
release() {
    echo "Installer(name: \"bench\", version: \"1.0.0\", flow: \"guest.flow\", machines: {\"vm\": Kvm(disk: \"$3\")},
        apps: {\"bench\": App(bundle: \"$2\", exec: \"/bin/true\")})" >guest.ron
    echo '[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "bench")]' >guest.flow
    "$knarr" build guest.ron --key key -o "$1.run" >log 2>&1 || die "cannot build: $(tail log)"
    tail -c +$((stub_bytes + 1)) "$1.run" | zstd -dqf -o "$1.tar"
}

patch_row() {
    measure "diff $1" "$knarr" diff old.run new.run -o delta
    measure "patch $1" "$knarr" patch old.run delta -o rebuilt
    cmp rebuilt new.run
    measure "zstd $1" zstd -qf --patch-from=old.tar new.tar -o delta.zst
    row "$1" "$(bytes delta)" "$(bytes delta.zst)" "$(calc %.2f "$(bytes delta) / $(bytes delta.zst)")" \
        "$(cell "diff $1")" "$(cell "patch $1")" "$(cell "zstd $1")"
}

bench_transit() {
    local run size
    need_packages par2 e2fsprogs
    unpack_packages before tail openssl libssl3 python3.11-minimal libc6
    unpack_packages after head openssl libssl3 python3.11-minimal libc6
    guest_with before before.qcow2
    guest_with after after.qcow2
    release old before before.qcow2
    heading Change 'Patch, bytes' 'zstd --patch-from' Ratio diff patch 'zstd --patch-from'
    release new after before.qcow2 && patch_row 'The app, beside the same image'
    release new before after.qcow2 && patch_row 'Four packages in the image'
    rm -r before* after* new.* old.tar delta* rebuilt

    size=$(bytes old.run)
    for ((run = 0; run < runs; run++)); do
        cp old.run file
        measure protect "$knarr" protect file --parity 10%
        measure par2.create par2 create -q -r10 file.par2 file
        dd if=/dev/urandom of=file bs=$((size / 100)) seek=40 count=8 iflag=fullblock conv=notrunc status=none
        measure repair "$knarr" repair file -o fixed
        measure par2.repair par2 repair -q file.par2
        cmp fixed old.run && cmp file old.run
        rm file* fixed
    done
    heading "10% parity, $((size >> 20)) MiB" Knarr par2 'Times as fast'
    row Make "$(cell protect)" "$(cell par2.create)" "$(calc %.0f "$(seconds par2.create) / $(seconds protect)")"
    row 'Repair a burst of 8%' "$(cell repair)" "$(cell par2.repair)" "$(calc %.0f "$(seconds par2.repair) / $(seconds repair)")"

    rm old.run && mkdir in && head -c 64M /dev/urandom >noise && repeat 32 noise >in/file && build build.2g && rm -r in noise
    measure protect.2g "$knarr" protect packed.run --parity 10%
    dd if=/dev/zero of=packed.run bs=1M count=160 conv=notrunc status=none
    measure repair.2g "$knarr" repair packed.run -o packed.run
    row 'Make, for 2 GiB' "$(cell protect.2g)" '' ''
    row 'Repair 8% of 2 GiB' "$(cell repair.2g)" '' ''
    rm packed.run*
}
