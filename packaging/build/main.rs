//! The build script of both programs.

mod commit;
mod linking;

fn main() -> std::io::Result<()> {
    commit::announce();
    linking::arrange()
}
