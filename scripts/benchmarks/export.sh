# shellcheck shell=bash
# shellcheck disable=SC2154  # scripts/bench sets those
# `export` beside `qemu-img convert` of the same disk. Both write to ext4, and flush.

bench_export() {
    local format run peer out
    cp "$("$top/scripts/guest")/disk.qcow2" .
    echo 'Installer(name: "bench", version: "1", flow: "vm.flow", machines: {"vm": Kvm(disk: "disk.qcow2")})' >vm.ron
    echo '[BootOS(backend: Kvm, os: "vm")]' >vm.flow
    "$knarr" build vm.ron --key key -o packed.run >log 2>&1
    out=$(on_disk)/out
    heading Format export 'qemu-img convert' Ratio
    for format in ova qcow2 vhdx; do
        peer=(-O "$format")
        [ $format != ova ] || peer=(-O vmdk -o subformat=streamOptimized)
        for ((run = 0; run < runs; run++)); do
            measure "$format.export" ./packed.run export --trust key.pub --format $format -o "$out" && rm -r "$out"
            measure "$format.convert" qemu-img convert -t writeback "${peer[@]}" disk.qcow2 "$out" && rm "$out"
        done
        row $format "$(cell "$format.export")" "$(cell "$format.convert")" \
            "$(calc %.2f "$(seconds "$format.export") / $(seconds "$format.convert")")"
    done
    rm disk.qcow2 packed.run
}
