# shellcheck shell=bash
# Shared by the scripts: sourced, never run.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$top/target}
# Guests and other inputs that are slow to make.
rigs=${KNARR_RIGS:-$target/rigs}
export top target rigs
# Debian keeps mke2fs, sfdisk and others off an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || die "this needs root to run $1; run it as root, or install sudo"
        sudo "$@"
    fi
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

# Installs the linker and the C compiler, which Rust comes without.
need_compiler() {
    need_packages gcc libc6-dev
}

# Runs a Cargo command on the workspace: in_workspace COMMAND [ARGUMENT]...
# Every script asks for the same features, since another set compiles the dependencies again. The reader of .znippy
# bundles is slow to compile, so only the suite `znippy` has it.
in_workspace() {
    need_compiler
    cargo "$1" --manifest-path "$top/Cargo.toml" --locked --workspace --no-default-features "${@:2}"
}

# Builds knarr and knarr-stub in $target/release.
build_release() {
    say "Building Knarr"
    in_workspace build --release
    [ "$(stat -c %s "$target/release/knarr-stub")" -lt $((14 << 20)) ] || die "the stub is not under 14 MiB"
}

# Builds them unless KNARR_UNDER_TEST names another knarr, with its stub beside it.
need_build_under_test() {
    if [ -n "${KNARR_UNDER_TEST:-}" ]; then say "The build under test is $KNARR_UNDER_TEST"; else build_release; fi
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

# Fills a folder with what the test guest needs in order to have these packages: carry_for_guest FOLDER PACKAGE...
# With the guest's list of packages for its own, apt names exactly those.
carry_for_guest() {
    local package status
    status=$("$top/scripts/guest")/dpkg-status
    mkdir -p "$1"
    apt_update
    for package in $(apt-get install --simulate --no-install-recommends -o Dir::State::status="$status" "${@:2}" |
        awk '$1 == "Inst" { print $2 }'); do
        cp "$(debian_package "$package")" "$1/"
    done
}

# Makes a Debian 13 system in the rig NAME's folder `tree`, once, and prints the rig: trixie_tree NAME PACKAGE...
trixie_tree() {
    local out=$rigs/$1
    if [ ! -d "$out" ]; then
        need_packages mmdebstrap mount
        say "Making a Debian 13 tree in $out"
        as_root rm -rf "$out.new"
        mkdir -p "$out.new"
        as_root mmdebstrap --quiet --variant=essential --include="${*:2}" \
            --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*/*' \
            --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
            trixie "$out.new/tree" "$(debian_mirror)" >&2
        as_root mv "$out.new" "$out"
    fi
    echo "$out"
}

# Installs packages from conda-forge in the rig NAME, once, and prints its folder: conda_rig NAME PACKAGE...
conda_rig() {
    if [ ! -e "$rigs/$1/complete" ]; then
        command -v micromamba >/dev/null ||
            die "micromamba is missing, and this needs ${*:2} from conda-forge; install it, or skip the suite with --skip"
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

# Fails unless the arguments select a test of the program, which would otherwise pass: need_tests PROGRAM [ARGUMENT]...
need_tests() {
    "$1" --list "${@:2}" | grep ': test$' >/dev/null || die "no test of $1 matches the arguments: ${*:2}"
}

# Builds a test program and prints its path. The arguments are those that it will get: test_program TEST [ARGUMENT]...
test_program() {
    local program
    program=$(in_workspace test --quiet --test "$1" --no-run --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\/deps\/[^"]*\)".*/\1/p') || exit
    need_tests "$program" "${@:2}"
    echo "$program"
}

# Runs a command as root, with the release build as the one that tests use.
as_root_on_release() {
    need_build_under_test
    as_root env KNARR_UNDER_TEST="${KNARR_UNDER_TEST:-$target/release/knarr}" KNARR_RIGS="$rigs" \
        CARGO_TARGET_DIR="$target" "$@"
}
