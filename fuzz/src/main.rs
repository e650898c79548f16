//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names. Start it with `fuzz/run`.

#![no_main]

mod product;
mod targets;

use std::sync::LazyLock;

use product::*;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|(known, _)| *known == name).expect("FUZZ_TARGET names a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET.run(input));
