//! Asks claude and codex, inside the sandbox, which version they are and whether a login is one.

use std::path::Path;

use super::{Finding, Trial};
use crate::{AgentLaunch, Error, Fresh, FreshFile, read_bytes_beneath};

const MAX_TOKEN_BYTES: usize = 1 << 20;

pub struct Cli {
    pub program: &'static str,
    package: &'static str,
    /// What the tests run against. Both protocols still change from release to release.
    tested: [u32; 3],
    home_variable: &'static str,
    login_status: [&'static str; 2],
}

pub static CLIS: [Cli; 2] = [
    Cli {
        program: "claude",
        package: "@anthropic-ai/claude-code",
        tested: [2, 1, 358],
        home_variable: "CLAUDE_CONFIG_DIR",
        login_status: ["auth", "status"],
    },
    Cli {
        program: "codex",
        package: "@openai/codex",
        tested: [0, 177, 3],
        home_variable: "CODEX_HOME",
        login_status: ["login", "status"],
    },
];

impl Cli {
    pub fn named(program: &str) -> Option<&'static Self> {
        CLIS.iter().find(|cli| cli.program == program)
    }

    pub fn install(&self) -> String {
        format!("npm install -g {}@latest", self.package)
    }

    /// Such as "2.1.358". `command` is how the program is named in the settings.
    pub async fn version(&self, trial: &Trial, command: &str) -> Result<String, Finding> {
        let broken = |why: &str| {
            let fix = format!("Mend any error of the sandbox check, or install it again: {}", self.install());
            Finding::error(format!("{command} does not run in the sandbox: {why}"), fix)
        };
        match trial.ask(self.launch(trial, command, &["--version"])).await {
            Err(Error::ProgramNotFound(_)) => {
                Err(Finding::error(format!("{command} was not found."), format!("Install it: {}", self.install())))
            }
            Err(error) => Err(broken(&error.to_string())),
            Ok(said) => match said.stdout.split_whitespace().find(|word| numbers(word).is_some()) {
                Some(version) if said.succeeded => Ok(version.to_owned()),
                _ => Err(broken(said.stderr.lines().last().unwrap_or("it gave no version"))),
            },
        }
    }

    pub fn judge(&self, version: &str) -> Finding {
        let (program, tested) = (self.program, self.tested.map(|number| number.to_string()).join("."));
        match numbers(version).filter(|found| *found >= self.tested) {
            Some([major, ..]) if major == self.tested[0] => Finding::ok(format!("{program} {version} runs confined.")),
            Some(_) => Finding::warning(
                format!("{program} {version} is a newer major version than {tested}, which is the tested one."),
                format!("If its turns fail, upgrade this program, or: npm install -g {}@{tested}", self.package),
            ),
            None => Finding::warning(
                format!("{program} {version} is older than {tested}, which is the tested one."),
                format!("Upgrade it: {}", self.install()),
            ),
        }
    }

    /// The CLI judges a copy of `token`, with no network, so that it cannot renew the login and void the stored one.
    /// `sign_in` is the command that makes a new login.
    pub async fn login(&self, trial: &Trial, command: &str, token: &Path, sign_in: &str) -> Finding {
        let (program, name) = (self.program, token.file_name().unwrap_or_default());
        let asked = async {
            let stored = read_bytes_beneath(token.parent().unwrap_or(token), name, MAX_TOKEN_BYTES);
            let content = Fresh::File(stored.map_err(Error::at("read", token))?.unwrap_or_default());
            let fresh_files = vec![FreshFile { path: trial.state().join(name), content }];
            trial.ask(AgentLaunch { fresh_files, ..self.launch(trial, command, &self.login_status) }).await
        };
        let fix = format!("Sign in again: {sign_in}");
        match asked.await {
            Ok(said) if said.succeeded => Finding::ok(format!("{program} is signed in.")),
            Ok(_) => Finding::error(format!("{program} does not take {} for a login.", token.display()), fix),
            Err(error) => Finding::error(format!("{program}'s login cannot be tried: {error}"), fix),
        }
    }

    fn launch(&self, trial: &Trial, command: &str, arguments: &[&str]) -> AgentLaunch {
        AgentLaunch {
            program: command.to_owned(),
            args: arguments.iter().map(|argument| (*argument).to_owned()).collect(),
            env: [(self.home_variable.to_owned(), trial.state().to_string_lossy().into_owned())].into(),
            ..AgentLaunch::default()
        }
    }
}

/// For any other agent, which may take `--version` for a prompt: only whether it is there.
pub fn presence(trial: &Trial, command: &str) -> Finding {
    match trial.cell.find_agent(command) {
        Some(path) => Finding::ok(format!("{} is installed.", path.display())),
        None => Finding::error(format!("{command} was not found."), "Install it, or give its full path in the config."),
    }
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let mut parts = version.trim_start_matches('v').split(['.', '-', '+']).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}
