//! `--help`, `--version` and completions, on both programs.

use std::path::PathBuf;

use openclaw_tests::{Ran, assert_has, peers};
use tokio::process::Command;

const PROGRAMS: [&str; 2] = ["openclaw-supervisor", "openclaw-node"];

fn folder() -> PathBuf {
    peers::supervisor().parent().unwrap().into()
}

/// Runs a script with both programs on its PATH.
async fn shell(program: impl AsRef<std::ffi::OsStr>, script: &str) -> Ran {
    let path = format!("{}:{}", folder().display(), std::env::var("PATH").unwrap());
    Ran::of(Command::new(program).args(["-c", script]).env("PATH", path)).await
}

/// The lines under a heading of the help.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    let below = help.lines().skip_while(|line| !line.starts_with(heading)).skip(1);
    below.take_while(|line| line.starts_with(' ')).map(str::trim).collect()
}

#[tokio::test]
async fn every_command_explains_its_arguments_and_has_an_example_that_parses() {
    let (mut waiting, mut faults) = (PROGRAMS.map(String::from).to_vec(), Vec::new());
    let mut examples = std::collections::BTreeSet::new();
    while let Some(command) = waiting.pop() {
        let help = shell("bash", &format!("{command} -h")).await.ok();
        let names = section(&help, "Commands:").into_iter().filter_map(|line| line.split(' ').next());
        waiting.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        let arguments = [section(&help, "Arguments:"), section(&help, "Options:")].concat();
        for (at, line) in arguments.iter().enumerate().filter(|(_, line)| line.starts_with(['-', '<', '['])) {
            let beside = line.split_once("  ").map(|(_, rest)| rest.trim());
            let explanation = beside.or(arguments.get(at + 1).copied()).unwrap_or_default();
            if !explanation.starts_with(char::is_alphanumeric) && !line.contains("[default: $") {
                faults.push(format!("{command}: {line} is not explained"));
            }
        }
        let own = section(&help, "Example");
        if own.is_empty() && !PROGRAMS.contains(&command.as_str()) {
            faults.push(format!("{command} has no example"));
        }
        examples.extend(own.into_iter().filter(|line| line.starts_with("openclaw-")).map(str::to_owned));
    }
    assert!(examples.len() > 80);
    for example in examples {
        // All that stands before --help is parsed, and nothing is run.
        let words = [" -- ", " > ", " < ", " | ", "  ", " \\"]
            .iter()
            .fold(&*example, |line, end| line.split(end).next().unwrap());
        let parsed = shell("bash", &format!("{words} --help")).await;
        faults.extend((parsed.code != Some(0)).then(|| format!("{example}: {}", parsed.stderr)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn the_version_names_a_commit_of_this_repository() {
    for program in PROGRAMS {
        let version = shell("bash", &format!("{program} --version")).await.ok();
        let commit = version.strip_prefix(&format!("{program} {} (", env!("CARGO_PKG_VERSION"))).unwrap();
        let commit = commit.strip_suffix(")\n").unwrap();
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
        if peers::installed("the repository", PathBuf::from(root).join(".git")).is_some() {
            let kind = format!("git -c safe.directory='*' -C '{root}' cat-file -t {commit}");
            assert_eq!(shell("bash", &kind).await.ok(), "commit\n");
        }
    }
}

#[tokio::test]
async fn bash_completes_commands_options_and_values() {
    for (line, offered) in [
        ("openclaw-supervisor conf", "config"),
        ("openclaw-supervisor config un", "unset"),
        ("openclaw-supervisor nodes invite --reu", "--reusable"),
        ("openclaw-supervisor usage --by ag", "agent"),
        ("openclaw-node jo", "join"),
        ("openclaw-node join --pair", "--pair-only"),
    ] {
        let script = format!(
            r#"COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); program=${{COMP_WORDS[0]}}
            eval "$(SHELL=/bin/bash $program completion)"
            handler=$(complete -p $program | sed 's/.*-F \([^ ]*\).*/\1/')
            $handler $program "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[*]}}""#
        );
        assert_eq!(shell("bash", &script).await.ok().trim(), offered, "{line}");
    }
    let unknown = shell("bash", "SHELL=/bin/other openclaw-node completion").await;
    assert_eq!(unknown.code, Some(2));
    assert_has(unknown.stderr, "completion zsh");
}

#[tokio::test]
async fn zsh_loads_its_completions() {
    let Some(zsh) = peers::installed("zsh", "/bin/zsh".into()) else { return };
    for program in PROGRAMS {
        let script =
            format!("autoload compinit; compinit -uD; source <({program} completion zsh) && echo $_comps[{program}]");
        assert_eq!(shell(&zsh, &script).await.ok().trim(), format!("_{program}"));
    }
}
