//! Real programs in real sandboxes. Every file, key and server that they touch is made by the test.
#![cfg(test)]

/// Declares a module's `trials()`.
macro_rules! trials {
    ($($name:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("cells::");
            vec![$(libtest_mimic::Trial::test(format!("{module}::{}", stringify!($name)), || {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on($name());
                Ok(())
            })),*]
        }
    };
}

mod agents;
mod commands;
mod files;
mod network;
mod reach;
mod support;
mod work;

fn main() {
    openclaw_node::enter();
    let trials = [agents::trials, commands::trials, files::trials, network::trials, reach::trials, work::trials];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials.iter().flat_map(|list| list()).collect()).exit();
}
