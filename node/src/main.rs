//! `openclaw-node`: lends this machine to a supervisor.

use std::process::ExitCode;

fn main() -> ExitCode {
    openclaw_node::enter();
    openclaw_node::daemon::main()
}
