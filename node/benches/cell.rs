//! What a cell adds to starting a command, with this user's toolchains: `cargo bench -p openclaw-node`.

use std::error::Error;
use std::time::{Duration, Instant};

use openclaw_node::{CellNetwork, CellSpec, ExecRequest, FileOp, Machine, MachineSetup, SandboxSettings, read_beneath};

const ROUNDS: usize = 200;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    openclaw_node::enter();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure())
}

async fn measure() -> Outcome {
    let scratch = tempfile::tempdir()?;
    let folder = |name: &str| scratch.path().join(name);
    let machine = Machine::new(MachineSetup {
        user_home: std::env::home_dir().ok_or("no home folder")?,
        environment: std::env::vars().collect(),
        protected: vec![scratch.path().into()],
        ..MachineSetup::default()
    });
    let spec = CellSpec {
        name: "bench".into(),
        workspace: folder("workspace"),
        home: folder("home"),
        state: folder("state"),
        temp: folder("temp"),
        lane_lock: None,
        settings: SandboxSettings::default(),
        main_session: true,
        read: Vec::new(),
        other_workspaces: Vec::new(),
        path_prepend: Vec::new(),
        network: CellNetwork::Listed,
    };
    let start = Instant::now();
    let cell = machine.cell(spec.clone())?;
    println!("{:<28}{:>10.2?}", "first cell", start.elapsed());
    std::fs::write(cell.absolute("AGENTS.md"), "text")?;

    report("another cell", async || Ok(machine.cell(spec.clone()).map(drop)?)).await?;
    report("read_beneath", async || Ok(read_beneath(cell.workspace(), "AGENTS.md", 100).map(drop)?)).await?;
    let mut bare = tokio::process::Command::new("bash");
    bare.args(["--norc", "-c", "true"]);
    report("bare bash -c true", async || Ok(bare.output().await.map(drop)?)).await?;
    let request = ExecRequest { command: "true".into(), timeout: Duration::from_secs(60), ..ExecRequest::default() };
    report("prepare and run true", async || {
        assert_eq!(cell.run(&cell.prepare(request.clone())?).await?.exit_code, Some(0));
        Ok(())
    })
    .await?;
    let read = FileOp::Read { path: "AGENTS.md".into(), offset: None, limit: None };
    report("confined file read", async || Ok(cell.file(read.clone()).await.map(drop)?)).await
}

async fn report(name: &str, mut step: impl AsyncFnMut() -> Outcome) -> Outcome {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        step().await?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{name:<28}{:>10.2?} median{:>10.2?} best", times[ROUNDS / 2], times[0]);
    Ok(())
}
