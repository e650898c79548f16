//! `service`: what launchd or systemd has to know to run the supervisor.

use anyhow::Result;
use openclaw_node::autostart::{self, Arguments, Program};

use super::Context;

pub async fn run(Context { home, port, out }: Context, arguments: Arguments) -> Result<()> {
    let program = Program {
        role: "supervisor",
        user_home: home.user,
        state: home.state,
        state_variable: "OPENCLAW_SUPERVISOR_HOME",
        config: home.config_is_named.then_some(("OPENCLAW_CONFIG_PATH", home.config)),
        arguments: ["run".to_owned()].into_iter().chain(port.map(|port| format!("--port={port}"))).collect(),
        check: &["config", "check"],
        // Its work goes on at the next start, so it waits only for hooks and browsers.
        drain_seconds: 10,
    };
    tokio::task::spawn_blocking(move || autostart::run(&program, arguments, out.json)).await?
}
