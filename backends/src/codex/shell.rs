//! The shell that codex wraps round every command.

use std::path::Path;

const SYSTEM_FOLDERS: [&str; 5] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];

/// Takes the script out of `/bin/bash -c SCRIPT`, so that it can be judged as bash.
///
/// codex uses the account's login shell, whatever `SHELL` says, and the model can name another. If that
/// one might read the script differently, the command is returned whole.
pub(crate) fn script(command: &str) -> String {
    let is_system =
        |shell: &str, name| SYSTEM_FOLDERS.iter().any(|folder| Path::new(folder).join(name) == Path::new(shell));
    if let Some([shell, flag, script]) = shlex::split(command).as_deref()
        && flag == "-c"
        && (is_system(shell, "bash") || is_system(shell, "zsh") && reads_the_same_in_zsh(script))
    {
        return script.clone();
    }
    command.to_owned()
}

/// True for words, quotes without expansions, pipes, lists and output redirections: most commands on a
/// Mac, where zsh is the login shell. zsh has ways of its own to run code in most other syntax.
fn reads_the_same_in_zsh(script: &str) -> bool {
    let (mut quote, mut previous) = (None, ' ');
    let is_plain = script.chars().all(|c| {
        let before = std::mem::replace(&mut previous, c);
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('"'), '$' | '`' | '\\') => return false,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            // zsh turns `=name` into that program's path.
            (None, '=') => return before.is_alphanumeric(),
            (None, _) => return c.is_alphanumeric() || " \n-_./,:+@%*?|&;>".contains(c),
        }
        true
    });
    is_plain && quote.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_unwrapped_only_if_it_means_what_bash_would() {
        let cases = [
            ("/bin/bash", r#"echo 'a b' "$(c)""#, true),
            ("/bin/zsh", r#"rg -n 'fn (a|b)$' --glob="*.rs" src 2>&1 | head -5"#, true),
            ("/bin/zsh", "ls *(e:id:)", false),
            ("/bin/zsh", r#"echo "${(e)x}""#, false),
            ("/bin/zsh", "cat =ls", false),
            ("/bin/zsh", "< file", false),
            ("/bin/sh", "ls &> /dev/null touch x", false),
            ("/work/bash", "ls", false),
        ];
        for (shell, inner, is_unwrapped) in cases {
            let command = shlex::try_join([shell, "-c", inner]).unwrap();
            assert_eq!(script(&command), if is_unwrapped { inner } else { &command });
        }
        for whole in ["/bin/bash -lc ls", "/bin/bash -c ls extra", "/bin/bash -c 'ls"] {
            assert_eq!(script(whole), whole);
        }
    }
}
