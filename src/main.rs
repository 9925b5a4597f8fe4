fn main() -> std::process::ExitCode {
    xbuild::cli::main()
}
