//! The program that `muster check` starts.

fn main() -> std::io::Result<()> {
    adapter::PORT.serve()
}
