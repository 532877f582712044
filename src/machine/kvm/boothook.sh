#!/bin/sh
# Starts Knarr's agent from the seed volume. cloud-init runs this early in every boot.
set -eu
seed=/run/knarr-seed
[ ! -e "$seed/agent" ] || exit 0
mkdir -p "$seed"
mount -t vfat -o ro "$(blkid -L CIDATA)" "$seed"

# Packages and apps arrive before cloud-init has grown the root. What fails here is left to cloud-init.
grow_root() {
    root=$(readlink -e "$(findmnt -nvro SOURCE /)" || readlink -e "/dev/block/$(findmnt -nro MAJ:MIN /)") || return 0
    # Below a logical volume lies its one partition.
    for part in "/sys/class/block/${root##*/}"/slaves/*; do break; done
    part=$(readlink -e "$part" || readlink -e "/sys/class/block/${root##*/}") && [ -e "$part/partition" ] || return 0
    TMPDIR=/run growpart "/dev/$(basename "${part%/*}")" "$(cat "$part/partition")" || return 0
    if [ "${part##*/}" != "${root##*/}" ]; then
        pvresize "/dev/${part##*/}" && lvextend --extents +100%FREE "$(findmnt -nvro SOURCE /)" || return 0
    fi
    case $(findmnt -nro FSTYPE /) in
        ext4) resize2fs "$root" ;;
        xfs) xfs_growfs / ;;
        btrfs) btrfs filesystem resize max / ;;
    esac
}
if [ -e "$seed/grow-root" ] && [ ! -e /etc/growroot-disabled ] && command -v growpart >/dev/null; then
    grow_root || true
fi

# Without this folder, a reboot would take the apps' logs.
if [ -d /run/systemd/system ] && [ ! -d /var/log/journal ]; then
    { mkdir /var/log/journal && systemd-tmpfiles --create --prefix /var/log/journal && journalctl --flush; } || true
fi

# SELinux and fapolicyd let no service start from the seed volume.
agent=/usr/local/sbin/knarr-agent
if ! cmp -s "$seed/agent" "$agent"; then
    install -D "$seed/agent" "$agent"
    sync "$agent"
    if command -v fapolicyd-cli >/dev/null; then
        { fapolicyd-cli --file add "$agent" --trust-file knarr-agent && fapolicyd-cli --update; } || true
    fi
fi

set -- "$agent" agent --digest "$(cat "$seed/agent.sha256")" --all-ports
[ -d /sys/class/virtio-ports ] || modprobe virtio_console
if [ -d /run/systemd/system ]; then
    # A blocking call would wait for the boot that waits for this script.
    systemd-run --quiet --no-block --unit=knarr-agent -p DefaultDependencies=no -p Restart=always \
        -p Conflicts=shutdown.target -p Before=shutdown.target "$@"
else
    setsid "$@" </dev/null >/dev/null 2>&1 &
fi

# Packages come over the link, so cloud-init is told that it has dealt with them and never waits for a mirror.
instance=/var/lib/cloud/instance
mkdir -p "$instance/sem"
touch "$instance/sem/config_package_update_upgrade_install"
if [ -e "$seed/packages-first" ] && [ ! -e "$instance/knarr-waited" ]; then
    touch "$instance/knarr-waited"
    until [ -e /run/knarr-go-on ]; do sleep 1; done
fi
