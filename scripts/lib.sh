# shellcheck shell=bash
# Shared by the scripts: sourced, never run.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$top/target}
# Guests and other inputs that are slow to make.
rigs=${KNARR_RIGS:-$target/rigs}
export top target rigs

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_package() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Suites that run side by side take turns at apt.
apt_get() {
    as_root flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 -qq "$@"
}

apt_install() {
    apt_get install -y --no-install-recommends "$@" >/dev/null
}

apt_update() {
    [ -n "${apt_updated:-}" ] || apt_get update
    apt_updated=1
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    command -v apt-get >/dev/null || die "these scripts install what they need with apt; run them on Debian"
    local missing=() package
    for package; do has_package "$package" || missing+=("$package"); done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]}"
    apt_update
    apt_install "${missing[@]}"
}

# Debian's mirror, from apt's own configuration.
debian_mirror() {
    # shellcheck disable=SC2016  # apt's placeholder, not the shell's
    local ask=(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian') mirror
    [ -n "$("${ask[@]}")" ] || apt_update
    mirror=$("${ask[@]}" | sed -n 1p)
    [ -n "$mirror" ] || die "apt has no Debian mirror among its sources"
    echo "$mirror"
}

# Installs QEMU. It must match qemu-utils, so where that came from backports, QEMU does too.
need_qemu() {
    if ! has_package qemu-system-x86 && [[ $(dpkg-query -W -f '${Version}' qemu-utils 2>/dev/null) == *bpo* ]]; then
        local suite
        suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)-backports
        say "Installing QEMU from $suite"
        if ! apt-cache policy | grep "n=$suite" >/dev/null; then
            echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main" |
                as_root tee "/etc/apt/sources.list.d/$suite.list" >/dev/null
        fi
        apt_get update
        apt_install -t "$suite" qemu-system-x86 qemu-utils
    fi
    need_packages qemu-system-x86 qemu-utils
}

# Builds knarr and knarr-stub in $target/release. The reader of .znippy bundles would double the time.
build_release() {
    say "Building Knarr"
    cargo build --manifest-path "$top/Cargo.toml" --release --locked --no-default-features
}

# Downloads a Debian package, once, and prints the path of its file.
debian_package() {
    local folder=$rigs/debs
    mkdir -p "$folder"
    if ! compgen -G "$folder/$1_*.deb" >/dev/null; then
        apt_update >&2
        (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" >&2)
    fi
    compgen -G "$folder/$1_*.deb" | tail -n 1
}

# Installs packages from conda-forge in the rig NAME, once, and prints its folder: conda_rig NAME PACKAGE...
conda_rig() {
    if [ ! -e "$rigs/$1/complete" ]; then
        command -v micromamba >/dev/null || die "this needs ${*:2} from conda-forge; install micromamba"
        rm -rf "${rigs:?}/$1"
        micromamba create --quiet --yes --prefix "$rigs/$1" --channel conda-forge "${@:2}" >&2 || exit
        touch "$rigs/$1/complete"
    fi
    echo "$rigs/$1"
}

# The same for packages from PyPI.
python_rig() {
    if [ ! -e "$rigs/$1/complete" ]; then
        need_packages python3-venv
        /usr/bin/python3 -m venv --clear "$rigs/$1" && "$rigs/$1/bin/pip" install --quiet "${@:2}" >&2 || exit
        touch "$rigs/$1/complete"
    fi
    echo "$rigs/$1"
}

# Builds the test TEST, and prints the path of its program.
test_program() {
    cargo test --manifest-path "$top/Cargo.toml" --quiet --locked --workspace --test "$1" --no-run \
        --message-format=json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\/deps\/[^"]*\)".*/\1/p'
}

# Runs a command as root, with the release build as the one that tests use.
as_root_on_release() {
    build_release
    as_root env KNARR_UNDER_TEST="$target/release/knarr" KNARR_RIGS="$rigs" CARGO_TARGET_DIR="$target" CI="${CI:-}" "$@"
}
