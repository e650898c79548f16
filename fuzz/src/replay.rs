//! Runs every target on its seeds. It is a test of the supervisor's package, whose dependencies are built anyway.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod product;
mod targets;

use std::fs;
use std::path::Path;

use product::*;

fn main() {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds");
    assert_eq!(fs::read_dir(&seeds).unwrap().count(), targets::ALL.len(), "each target has one folder of seeds");
    for (name, target) in targets::ALL {
        for seed in fs::read_dir(seeds.join(name)).unwrap() {
            let seed = seed.unwrap();
            println!("{name}/{}", seed.file_name().display());
            target.run(&fs::read(seed.path()).unwrap());
        }
    }
}
