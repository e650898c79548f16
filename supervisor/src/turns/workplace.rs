//! A session's cell, with the line from its proxy back to the gate.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use openclaw_node::{Cell, CellNetwork, CellSpec};

use crate::agents::cell_spec;
use crate::gate::{Asker, Hosts};

#[derive(Clone)]
pub struct Workplace {
    pub cell: Cell,
    /// Where a CLI keeps its own files.
    pub state: PathBuf,
    pub hosts: Arc<Hosts>,
}

impl Workplace {
    pub async fn open(asker: &Asker) -> Result<Self> {
        let settings = asker.app.settings();
        let agent = &asker.agent()?;
        anyhow::ensure!(
            agent.entry.node.is_none(),
            "The agent {} is set to run on a node, and none is connected.",
            agent.id
        );
        let hosts = Arc::new(Hosts::new(asker.clone()));
        let spec = CellSpec {
            main_session: asker.session.key.is_main(),
            path_prepend: asker.judge()?.commands.path_prepend().to_vec(),
            ..cell_spec(
                &settings,
                agent,
                &asker.origin.profile(),
                &asker.session.uuid,
                CellNetwork::Gated(hosts.clone()),
            )
        };
        let (machine, state) = (asker.app.machine.clone(), spec.state.clone());
        let cell = tokio::task::spawn_blocking(move || machine.cell(spec)).await??;
        cell.add_variables(crate::skills::environment(&settings, agent, &asker.origin.profile()));
        Ok(Self { cell, state, hosts })
    }
}
