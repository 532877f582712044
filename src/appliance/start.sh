#!/bin/sh
# Installs an appliance at its first boot, and from then on shows its state above the login prompt of each console.
# shellcheck disable=SC2154  # the files `facts` and `system` set those
set -u
cd /run/knarr-appliance || exit
# shellcheck source=/dev/null
. ./facts
home=/var/lib/knarr-appliance
consoles=$({ echo tty1 && tr ' ' '\n' </sys/class/tty/console/active; } | grep -v '^tty0$' | sort -u)

show() {
    for console in $consoles; do printf '%s\n' "$*" >"/dev/$console"; done
}

gettys() {
    for console in $consoles; do
        case $console in tty[0-9]*) systemctl "$@" "getty@$console" ;; *) systemctl "$@" "serial-getty@$console" ;; esac
    done
}

# Copies what the hypervisor has for this machine: an OVF environment, or its own data for cloud-init.
gather() {
    own=$(findfs PARTUUID=4b4e4153-01)
    for device in $(blkid -o device -t TYPE=iso9660; blkid -o device -t LABEL=cidata; blkid -o device -t LABEL=CIDATA); do
        if [ "$device" != "$own" ] && mount -o ro "$device" seed; then
            cp seed/ovf-env.xml seed/user-data seed/meta-data seed/network-config . 2>/dev/null
            [ ! -e seed/openstack/latest/user_data ] || cp seed/openstack/latest/user_data user-data
            umount seed
        fi
    done
    if vmware-rpctool 'info-get guestinfo.ovfEnv' >told 2>/dev/null; then mv told ovf-env.xml; fi
}

# Asks on every console, until one of them has all the answers.
ask() {
    askers=
    for console in $consoles; do
        # shellcheck disable=SC2094  # it is a terminal
        (stty sane; until $home/installer first-boot "$machine" . "$@"; do sleep 5; done) <"/dev/$console" >"/dev/$console" 2>&1 &
        askers="$askers $!"
    done
    until [ -e system ]; do sleep 1; done
    for asker in $askers; do
        # shellcheck disable=SC2046  # they are numbers
        kill "$asker" $(cat "/proc/$asker/task/$asker/children") 2>/dev/null
    done
}

set_up_network() {
    card=$(for device in /sys/class/net/*/device; do [ ! -e "$device" ] || basename "${device%/*}"; done | head -n 1)
    [ -n "$card" ] || return 0
    family=ipv4
    case $address in *:*) family=ipv6 ;; esac
    if systemctl is-active --quiet NetworkManager; then
        nmcli connection delete knarr 2>/dev/null
        nmcli connection add type ethernet con-name knarr ifname "$card" connection.autoconnect-priority 100 \
            ${address:+$family.method manual $family.addresses "$address"} ${gateway:+$family.gateway "$gateway"} \
            ${dns:+$family.dns "$dns"}
        nmcli --wait 0 connection up knarr
        return
    fi
    mkdir -p /etc/systemd/network
    {
        printf '[Match]\nName=%s\n[Link]\nRequiredForOnline=no\n[Network]\n' "$card"
        if [ -n "$address" ]; then echo "Address=$address"; else echo DHCP=yes; fi
        [ -z "$gateway" ] || echo "Gateway=$gateway"
        [ -z "$dns" ] || echo "DNS=$dns" | tr , ' '
    } >/etc/systemd/network/05-knarr.network
    if [ -n "$dns" ] && ! systemctl is-active --quiet systemd-resolved; then
        echo "$dns" | tr , '\n' | sed 's/^ */nameserver /' >/etc/resolv.conf
    fi
    systemctl --quiet enable systemd-networkd
    # No boot waits for a network that may not be there.
    systemctl --quiet disable systemd-networkd-wait-online
    systemctl restart systemd-networkd
}

set_up_system() {
    # shellcheck source=/dev/null
    . ./system
    set_up_network
    if [ -n "$hostname" ]; then
        echo 'preserve_hostname: true' >/etc/cloud/cloud.cfg.d/99-knarr.cfg
        hostnamectl set-hostname "$hostname"
    fi
    if [ -n "$ssh_key" ]; then
        install -d -m 700 /root/.ssh
        printf '%s\n' "$ssh_key" >>/root/.ssh/authorized_keys
    fi
    [ -z "$root_password" ] || printf 'root:%s\n' "$root_password" | chpasswd
}

install_product() {
    # shellcheck disable=SC2086  # several options
    $home/installer install --yes --here "$machine" $trust --values values >log 2>&1
}

until [ -e /run/cloud-init/result.json ]; do sleep 1; done
if [ ! -e $home/installed ]; then
    gettys --quiet mask --runtime --now
    mountpoint -q /var/lib || show "This appliance has no data disk, so its data goes onto the system disk."
    mkdir -p $home
    head -c "$bytes" "$(findfs PARTUUID=4b4e4153-02)" >$home/installer
    chmod 700 $home/installer
    gather
    ask
    until set_up_system; show "Installing $product. This takes a few minutes."; install_product; do
        show "$(tail -n 20 log)"
        rm system
        ask --again
    done
    touch $home/installed
    rm -f $home/installer values system ovf-env.xml user-data
    gettys --quiet unmask --runtime
fi

mkdir -p /etc/issue.d
while :; do
    { "/usr/local/sbin/$product-ctl" status 2>&1; echo "Address: $(hostname -I)"; echo; } | sed 's/\\/\\\\/g' >state
    if ! cmp -s state /etc/issue.d/knarr.issue; then
        cp state /etc/issue.d/knarr.issue
        gettys --no-block start
        agetty --reload
    fi
    sleep 20
done
