//! What operators and apps do to a data folder.

/// Something that is put into the data folder `$D`.
#[derive(Clone, Copy, Debug)]
pub struct Hazard {
    pub name: &'static str,
    /// Its path in the data. It is made only while that does not exist.
    pub path: &'static str,
    /// Whether it leads to someone else's files, so that every message must name it.
    pub foreign: bool,
    pub lines: &'static str,
}

const fn foreign(name: &'static str, path: &'static str, lines: &'static str) -> Hazard {
    Hazard { name, path, foreign: true, lines }
}

const fn own(name: &'static str, path: &'static str, lines: &'static str) -> Hazard {
    Hazard { name, path, foreign: false, lines }
}

pub const HAZARDS: [Hazard; 12] = [
    foreign("a link to a folder", "to-folder", r#"ln -s "$PWD/outside" "$D/to-folder""#),
    foreign("a relative link to a file", "to-file", r#"ln -sr outside/file "$D/to-file""#),
    foreign(
        "a bind mount of the same file system",
        "mnt-bind",
        r#"mkdir "$D/mnt-bind"; mount --bind outside "$D/mnt-bind""#,
    ),
    foreign("a mount of one file", "mnt-file", r#"touch "$D/mnt-file"; mount --bind outside/file "$D/mnt-file""#),
    foreign("a read-only mount", "mnt-ro", r#"mkdir "$D/mnt-ro"; mount --bind -o ro outside "$D/mnt-ro""#),
    foreign(
        "another file system, deeper down",
        "nest/in/mnt-nas",
        r#"mkdir -p outside/nas "$D/nest/in/mnt-nas"; mount -t tmpfs nas outside/nas; echo theirs >outside/nas/file
        mount --bind outside/nas "$D/nest/in/mnt-nas"; echo ours >"$D/nest/in/file""#,
    ),
    own(
        "a link that the app owns",
        "wal",
        r#"mkdir -p disk/wal; echo 1 >disk/wal/log; ln -s "$PWD/disk/wal" "$D/wal""#,
    ),
    own("a mount that the app owns", "vol", r#"mkdir "$D/vol"; mount -t tmpfs vol "$D/vol"; echo 1 >"$D/vol/log""#),
    own(
        "special files",
        "special",
        r#"mkdir "$D/special"; cd "$D/special"; mkfifo pipe $'new\nline\xff'; ln -s nowhere dangling; ln -s loop loop"#,
    ),
    own(
        "other people's files",
        "theirs",
        r#"mkdir "$D/theirs"; cd "$D/theirs"; echo 1 >file; chown -R 1234:5678 .; chmod 4750 file; chmod 500 ."#,
    ),
    own(
        "hard links and holes",
        "linked",
        r#"mkdir -p "$D/linked/a"; cd "$D/linked"; echo 1 >a/one; ln a/one two; truncate -s 1G holes; echo end >>holes"#,
    ),
    own(
        "a deep tree with a long path",
        "deep",
        r#"mkdir "$D/deep"; cd "$D/deep"; far=$(printf 'far/%.0s' {1..600})
        for _ in 1 2; do mkdir -p "$far"; cd -P "$far"; done; echo 1 >"$(printf 'n%.0s' {1..255})""#,
    ),
];
