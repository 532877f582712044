//! What a site of namespaces gets from this machine besides the product's needs. `docs/vendor/rehearsal.md` lists the same.
//!
//! Whatever this machine lacks is left out.

/// What every Linux server has.
pub const PROGRAMS: &str = "awk base64 basename bash cat chgrp chmod chown cksum cmp comm cp cut date dd df diff \
    dirname du echo env expr false find flock getconf getent grep gzip head hostname id install kill ln ls md5sum \
    mkdir mkfifo mktemp mv nice nohup nologin nproc od paste printenv printf pwd readlink realpath rm rmdir sed seq \
    setpriv setsid sh sha1sum sha256sum sha512sum sleep sort stat sync tail tar tee test timeout touch tr true \
    truncate tty uname uniq useradd userdel wc whoami xargs yes";
/// The C library's own, which programs load with no word in their headers.
pub const LIBRARIES: &str = "libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libresolv.so.2 libutil.so.1 \
    libnss_files.so.2 libnss_dns.so.2 libgcc_s.so.1";
pub const FILES: &str = "/etc/ld.so.cache /etc/protocols /etc/services /usr/lib/locale/C.utf8 /usr/share/zoneinfo";

/// A name with no `/` is that of a program, or of a folder beside those of programs.
pub const QEMU: &str = "qemu-system-x86_64 qemu-system-aarch64 /usr/libexec/qemu-kvm qemu qemu-kvm seabios seavgabios \
    OVMF AAVMF edk2";
pub const DOCKER: &str = "dockerd docker containerd containerd-shim-runc-v2 docker-init docker-proxy tini-static";
pub const PODMAN: &str = "podman conmon crun catatonit cni /etc/cni /usr/share/containers /etc/containers/policy.json \
    /etc/containers/containers.conf";
/// What both engines run.
pub const ENGINE_TOOLS: &str = "runc ip iptables iptables-restore iptables-save ip6tables ip6tables-restore \
    ip6tables-save nft xtables nsenter mount";
