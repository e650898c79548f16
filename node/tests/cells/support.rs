use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use openclaw_node::{
    AgentLaunch, Cell, CellNetwork, CellSpec, Error, ExecRequest, Machine, MachineSetup, RunOutput, Widening,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Long enough for an overloaded machine; nothing waits for it when all is well.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A user's home with our state folder in it, laid out as the supervisor does.
pub struct World {
    _scratch: TempDir,
    pub home: PathBuf,
    pub state: PathBuf,
    pub workspace: PathBuf,
    pub setup: MachineSetup,
}

impl World {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("user");
        let state = home.join(".openclaw-supervisor");
        let setup = MachineSetup {
            name: "here".into(),
            user_home: home.clone(),
            environment: variables(&[("PATH", &std::env::var("PATH").unwrap()), ("HOME", home.to_str().unwrap())]),
            protected: vec![state.clone()],
            ..MachineSetup::default()
        };
        let world = Self { _scratch: scratch, workspace: state.join("workspace"), home, state, setup };
        for secret in [".ssh/id_ed25519", ".openclaw-supervisor/token", "other-workspace/plan", "notes/diary"] {
            world.write(secret, "SECRET");
        }
        world
    }

    /// Writes a file under the user's home.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_program(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        // Written by another process: a descriptor that one of our threads' forks held would make it "busy".
        let (source, path) = (self.write("program-source", content), self.home.join(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        assert!(std::process::Command::new("cp").args([&source, &path]).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn prepend_to_path(&mut self, folder: &Path) {
        self.setup.environment.get_mut("PATH").unwrap().insert_str(0, &format!("{}:", folder.display()));
    }

    pub fn spec(&self, settings: Value) -> CellSpec {
        let agent = self.state.join("agents/main");
        CellSpec {
            name: "test".into(),
            workspace: self.workspace.clone(),
            home: agent.join("home"),
            state: agent.join("sessions/one/state"),
            temp: agent.join("sessions/one/temp"),
            lane_lock: Some(agent.join("locks/one")),
            settings: serde_json::from_value(settings).unwrap(),
            main_session: true,
            read: Vec::new(),
            other_workspaces: vec![self.home.join("other-workspace")],
            path_prepend: Vec::new(),
            network: CellNetwork::Listed,
        }
    }

    pub fn cell_of(&self, spec: CellSpec) -> Result<Cell, Error> {
        Machine::new(self.setup.clone()).cell(spec)
    }

    pub fn cell_with(&self, settings: Value) -> Cell {
        self.cell_of(self.spec(settings)).unwrap()
    }

    pub fn cell(&self) -> Cell {
        self.cell_with(json!({}))
    }
}

pub fn variables(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

pub fn request(command: &str) -> ExecRequest {
    ExecRequest { command: command.into(), timeout: PATIENCE, ..ExecRequest::default() }
}

pub async fn run_widened(cell: &Cell, command: &str, widening: Widening) -> RunOutput {
    cell.run(&cell.prepare(ExecRequest { widening, ..request(command) }).unwrap()).await.unwrap()
}

pub async fn run(cell: &Cell, command: &str) -> RunOutput {
    run_widened(cell, command, Widening::None).await
}

/// The output of a command that must succeed.
pub async fn output(cell: &Cell, command: &str) -> String {
    let result = run(cell, command).await;
    assert_eq!((result.exit_code, &result.blocked[..]), (Some(0), &[][..]), "{command}\n{}", result.output);
    result.output
}

/// Asserts that a command fails, shows no secret, and gets a hint that holds `advice`.
pub async fn blocked(cell: &Cell, command: &str, advice: &str) {
    let result = run(cell, command).await;
    assert!(result.exit_code != Some(0) && !result.output.contains("SECRET"), "{command}\n{result:?}");
    assert!(result.blocked.iter().any(|hint| hint.contains(advice)), "{command}\n{result:?}");
}

pub fn script(text: &str) -> AgentLaunch {
    AgentLaunch {
        program: "bash".into(),
        args: ["--norc", "-c", text].map(String::from).into(),
        ..AgentLaunch::default()
    }
}

/// All that an agent prints, on stdout and then on stderr.
pub async fn transcript(cell: &Cell, launch: AgentLaunch) -> String {
    let mut child = cell.launch(launch).await.unwrap();
    drop(child.stdin);
    let (mut stdout, mut stderr) = (String::new(), String::new());
    tokio::try_join!(child.stdout.read_to_string(&mut stdout), child.stderr.read_to_string(&mut stderr)).unwrap();
    child.process.wait().await;
    stdout + &stderr
}

pub async fn first_line(stream: impl AsyncRead + Unpin) -> String {
    BufReader::new(stream).lines().next_line().await.unwrap().unwrap()
}

pub async fn eventually(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

/// A Node server on this machine's loopback, which ends when this is dropped.
pub struct Server {
    pub port: u16,
    _process: tokio::process::Child,
}

impl Server {
    /// `args` make it print its port.
    pub async fn start(args: &[&str]) -> Self {
        let mut command = tokio::process::Command::new("node");
        let mut process =
            command.args(args).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        Self { port: first_line(process.stdout.as_mut().unwrap()).await.parse().unwrap(), _process: process }
    }

    /// `create` is a JavaScript expression that gives the server.
    pub async fn of(create: &str) -> Self {
        let script =
            format!("const s = {create}; s.listen(0, '127.0.0.1', () => console.log(String(s.address().port)))");
        Self::start(&["-e", &script]).await
    }

    /// Serves HTTPS as `localhost`, with a new certificate that it leaves in `folder` as `ca.pem`.
    pub async fn with_tls(folder: &Path, handler: &str) -> Self {
        let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=localhost \
                       -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
        fs::create_dir_all(folder).unwrap();
        let made = std::process::Command::new("openssl").args(request.split(' ')).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let (key, certificate) = (folder.join("key.pem"), folder.join("ca.pem"));
        let options = format!("{{key: fs.readFileSync({key:?}), cert: fs.readFileSync({certificate:?})}}");
        Self::of(&format!("https.createServer({options}, {handler})")).await
    }

    pub async fn saying(text: &str) -> Self {
        Self::of(&format!("http.createServer((_, reply) => reply.end({text:?}))")).await
    }
}

/// A free port below the range that the system hands out, and that no other test of this run gets.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering};
    static NEXT: AtomicU16 = AtomicU16::new(21000);
    let mut candidates = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    candidates.find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap()
}
