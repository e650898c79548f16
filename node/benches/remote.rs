//! What the link adds to a confined `true`: `cargo bench -p openclaw-node --bench remote -- SUPERVISOR NODE`, with the
//! paths of the two binaries. Both run on a scratch home, over loopback.

use std::error::Error;
use std::process::Stdio;
use std::time::{Duration, Instant};

use openclaw_node::{CellNetwork, CellSpec, ExecRequest, Machine, MachineSetup, SandboxSettings};
use openclaw_protocol::client::{Client, Endpoint};
use openclaw_protocol::handshake::{ClientInfo, Connect, Credentials};
use serde_json::json;
use tokio::process::Command;

const ROUNDS: usize = 300;
const TOKEN: &str = "benchmark-token";

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    openclaw_node::enter();
    let paths: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let [supervisor, node] = &paths[..] else {
        println!("skipped: give the paths of openclaw-supervisor and openclaw-node");
        return Ok(());
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure(supervisor, node))
}

async fn measure(supervisor: &str, node: &str) -> Outcome<()> {
    let scratch = tempfile::tempdir()?;
    let home = scratch.path().canonicalize()?;
    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let (url, path) = (format!("ws://127.0.0.1:{port}"), std::env::var("PATH")?);
    let start = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().env("HOME", &home).env("PATH", &path).env("OPENCLAW_GATEWAY_TOKEN", TOKEN);
        command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()
    };
    let _supervisor = start(supervisor, &["run", "--port", &port.to_string()])?;
    let info = ClientInfo { id: "cli".into(), mode: "cli".into(), ..ClientInfo::default() };
    let connect = Connect::operator(
        info,
        &["operator.admin"],
        Credentials { token: Some(TOKEN.into()), ..Credentials::default() },
    );
    let mut client = patiently(async || {
        Ok(Client::connect(Endpoint { url: url.clone(), connect: connect.clone(), device: None }).await?)
    })
    .await?;
    let _node = start(node, &["run", "--url", &url, "--name", "bench"])?;
    let mut remote = async || {
        let invoke = json!({"nodeId": "bench", "command": "system.run", "params": {"command": ["true"]}});
        let result = client.call("node.invoke", invoke).await?;
        if result["payload"]["success"] == true { Ok(()) } else { Err(result.to_string().into()) }
    };
    patiently(&mut remote).await?;

    let environment = [("PATH".to_owned(), path.clone())].into();
    let cell = Machine::new(MachineSetup { user_home: home.clone(), environment, ..MachineSetup::default() }).cell(
        CellSpec {
            name: "bench".into(),
            workspace: home.join("work"),
            home: home.join("home"),
            state: home.join("state"),
            temp: home.join("temp"),
            lane_lock: None,
            settings: SandboxSettings::default(),
            main_session: true,
            read: Vec::new(),
            other_workspaces: Vec::new(),
            path_prepend: Vec::new(),
            network: CellNetwork::Listed,
        },
    )?;
    let request = ExecRequest { command: "true".into(), timeout: Duration::from_secs(60), ..ExecRequest::default() };
    let here = median(async || Ok(cell.run(&cell.prepare(request.clone())?).await.map(drop)?)).await?;
    let there = median(remote).await?;
    // The supervisor's audit row and the node's journal are each on disk before the command starts.
    let file = std::fs::File::create(home.join("flushed"))?;
    let flush =
        median(async || Ok(std::io::Write::write_all(&mut &file, b"x").and_then(|()| file.sync_all())?)).await?;
    let added = there.saturating_sub(here);
    for (name, time) in
        [("local confined true", here), ("system.run true", there), ("added", added), ("one flush of the disk", flush)]
    {
        println!("{name:<28}{time:>10.2?} median");
    }
    Ok(())
}

async fn patiently<T>(mut step: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
    let started = Instant::now();
    loop {
        match step().await {
            Err(_) if started.elapsed() < Duration::from_secs(30) => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            outcome => return outcome,
        }
    }
}

async fn median(mut step: impl AsyncFnMut() -> Outcome<()>) -> Outcome<Duration> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        step().await?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[ROUNDS / 2])
}
