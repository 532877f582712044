#!/bin/sh
# Puts /var/lib on an appliance's data disk, and starts start.sh. cloud-init runs this early in every boot.
set -eu
work=/run/knarr-appliance
[ ! -e $work ] || exit 0
mkdir -m 700 $work $work/seed
mount -t vfat -o ro "$(findfs PARTUUID=4b4e4153-01)" $work/seed
cp $work/seed/start $work/seed/facts $work/seed/presets.json $work/
umount $work/seed

# The label comes last, so that a first boot that was cut short starts over.
if data=$(findfs PARTUUID=4b4e4144-01); then
    if ! mountpoint -q /var/lib; then
        if [ "$(blkid -p -s LABEL -o value "$data")" != knarr-data ]; then
            mkfs.ext4 -q -F -m 1 -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 "$data"
            mount "$data" $work/seed
            cp -a /var/lib/. $work/seed
            umount $work/seed
            e2label "$data" knarr-data
        fi
        mount "$data" /var/lib
        grep -q 4b4e4144-01 /etc/fstab || echo 'PARTUUID=4b4e4144-01 /var/lib ext4 defaults 0 2' >>/etc/fstab
    fi
    # The hypervisor may have made the disk larger.
    { TMPDIR=/run growpart "/dev/$(lsblk -no PKNAME "$data")" 1 && resize2fs "$data"; } >/dev/null 2>&1 || true
fi

# The installer has the packages, so cloud-init is told that it has dealt with them and never waits for a mirror.
mkdir -p /var/lib/cloud/instance/sem /var/log/journal
touch /var/lib/cloud/instance/sem/config_package_update_upgrade_install
systemd-run --quiet --no-block --unit=knarr-appliance -p DefaultDependencies=no \
    -p Conflicts=shutdown.target -p Before=shutdown.target /bin/sh $work/start
