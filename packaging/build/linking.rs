//! Lays out a Linux release so that little of it has to be in memory.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// Written by `tests/benches/hot-functions.mjs`: one symbol a line, and an empty line between two groups.
const HOT_FUNCTIONS: &str = "hot-functions.txt";
/// A Rust symbol ends in `17h`, 16 digits and `E`.
const HASH_CHARS: usize = 17;

pub fn arrange() -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker takes these options.
    let is_usual_linker = variable("RUSTC_LINKER").is_empty()
        && !["fuse-ld", "ld-path", "linker"].iter().any(|flag| variable("CARGO_ENCODED_RUSTFLAGS").contains(flag));
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || !is_usual_linker {
        return Ok(());
    }
    if variable("HOST") == variable("TARGET") && glibc() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if Path::new(HOT_FUNCTIONS).exists() {
        let path = Path::new(&variable("OUT_DIR")).join("hot.ld");
        fs::write(&path, script(&fs::read_to_string(HOT_FUNCTIONS)?))?;
        println!("cargo::rerun-if-changed={HOT_FUNCTIONS}");
        println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    }
    Ok(())
}

fn glibc() -> Option<(u32, u32)> {
    let said = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = said.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The kernel maps code 64 KiB at a time, so functions that lie scattered bring in nearly all of it.
///
/// Another compiler or lockfile changes the hashes. The names alone then still match, with some cold functions too.
fn script(list: &str) -> String {
    let without_hash: fn(&str) -> &str = |symbol| match symbol.len().checked_sub(HASH_CHARS) {
        Some(end) if symbol.starts_with("_ZN") => &symbol[..end],
        _ => symbol,
    };
    let mut script = "SECTIONS { .text.hot : {\n".to_owned();
    for spell in [|symbol| symbol, without_hash] as [fn(&str) -> &str; 2] {
        for group in list.split("\n\n") {
            let mut names: Vec<_> = group.lines().map(spell).collect();
            names.dedup();
            let sections: String = names.iter().map(|name| format!(".text.{name}* .text.unlikely.{name}*\n")).collect();
            script += &format!("*({sections})\n");
        }
    }
    script + "} } INSERT BEFORE .text;\n"
}
