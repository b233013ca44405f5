//! The `cairn` binary.

fn main() -> std::process::ExitCode {
    cairn::internal::main()
}
