//! Adds examples to `--help`. A program keeps them in one list, a command line each, without its own name.

use clap::{Command, Parser};

const MAX_SHOWN: usize = 6;

/// Like [`Parser::parse`], with the examples in the help.
pub fn parse<T: Parser>(examples: &str) -> T {
    let mut program = T::command();
    if std::env::args_os().any(|word| word == "-h" || word == "--help" || word == "help") {
        let name = program.get_name().to_owned();
        program = program.mut_subcommands(|command| illustrate(command, &name, "", examples));
    }
    T::from_arg_matches_mut(&mut program.get_matches_mut()).unwrap_or_else(|error| error.format(&mut program).exit())
}

fn illustrate(command: Command, program: &str, above: &str, examples: &str) -> Command {
    let path = format!("{above}{} ", command.get_name());
    let command = command.mut_subcommands(|below| illustrate(below, program, &path, examples));
    let own = command.get_after_help().map(ToString::to_string);
    let lines = examples.lines().filter(|line| format!("{line} ").starts_with(&path)).take(MAX_SHOWN);
    let lines: String = lines.map(|line| format!("\n  {program} {line}")).collect();
    match own {
        _ if lines.is_empty() => command,
        Some(own) if own.contains("Example") => command,
        Some(own) => command.after_help(format!("{own}\n\nExamples:{lines}")),
        None => command.after_help(format!("Examples:{lines}")),
    }
}
