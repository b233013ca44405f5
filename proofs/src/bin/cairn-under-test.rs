//! The `cairn` binary again, since cargo lets a test run only the binaries of its own package.

fn main() -> std::process::ExitCode {
    cairn::internal::main()
}
