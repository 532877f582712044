#!/bin/sh
# Starts Knarr's agent from the seed volume. cloud-init runs this early in every boot.
set -eu
seed=/run/knarr-seed
[ ! -e "$seed/agent" ] || exit 0
mkdir -p "$seed"
mount -t vfat -o ro,exec,fmask=0022 "$(blkid -L CIDATA)" "$seed"

# Packages and apps arrive before cloud-init has grown the root. What fails here is left to cloud-init.
grow_root() {
    part=$(readlink -e "/sys/dev/block/$(findmnt -nro MAJ:MIN /)") && [ -e "$part/partition" ] || return 0
    TMPDIR=/run growpart "/dev/$(basename "${part%/*}")" "$(cat "$part/partition")" || return 0
    case $(findmnt -nro FSTYPE /) in
        ext4) resize2fs "/dev/${part##*/}" ;;
        xfs) xfs_growfs / ;;
    esac
}
if [ -e "$seed/grow-root" ] && [ ! -e /etc/growroot-disabled ] && command -v growpart >/dev/null; then
    grow_root || true
fi

set -- "$seed/agent" agent --digest "$(cat "$seed/agent.sha256")" --all-ports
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
