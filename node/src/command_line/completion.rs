//! The `completion` command.

use std::io::Write;

use clap::error::ErrorKind;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to write it for [default: the one in $SHELL]
    shell: Option<Shell>,
    /// OpenClaw's spelling
    #[arg(long = "shell", short = 's', hide = true, conflicts_with = "shell")]
    named: Option<Shell>,
}

pub fn print(Arguments { shell, named }: Arguments, mut program: clap::Command) {
    let Some(shell) = shell.or(named).or_else(Shell::from_env) else {
        let problem = "cannot tell which shell you use; name it, as in `completion zsh`";
        program.error(ErrorKind::MissingRequiredArgument, problem).exit()
    };
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program, &name, &mut script);
    // The generator spells a hyphen in the program's name in two ways, so that bash would complete no subcommand.
    let script = String::from_utf8_lossy(&script).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
    // A reader that has gone, as `head` does, is no error.
    let _ = std::io::stdout().write_all(script.as_bytes());
}
