//! The `knarr` command.

fn main() -> std::process::ExitCode {
    knarr_bundler::main()
}
