//! Which variables a command may set.

use super::Tracer;
use crate::arg::Arg;
use crate::obstacle::Obstacle;
use crate::shell::is_name;
use crate::{Rule, glob};

/// These change only how output looks, or whose name is on a commit. No other may be given to a program.
const HARMLESS: &str = "LANG LANGUAGE LC_* TZ NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE TERM COLUMNS LINES CI \
    RUST_BACKTRACE RUST_LOG CARGO_TERM_COLOR NODE_ENV GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT \
    GIT_OPTIONAL_LOCKS";

/// These hold a command, code or options, or change how bash reads or evaluates.
const HOLD_COMMANDS: &str = "*PAGER *EDITOR VISUAL *BROWSER *ASKPASS* SHELL ENV BASH* SHELLOPTS IFS PS0 PS1 PS2 PS4 \
    PROMPT_COMMAND POSIXLY_CORRECT GLOBIGNORE EXECIGNORE RANDOM SRANDOM SECONDS LINENO OPTIND HISTCMD MAILCHECK _ \
    LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES GIT_* TAR_OPTIONS TAPE *_RSH LESS* RIPGREP_CONFIG_PATH NODE_OPTIONS \
    PERL5OPT PERL5DB RUBYOPT PYTHONSTARTUP PYTHONINSPECT PYTHONWARNINGS PYTHONBREAKPOINT MAKEFLAGS *_WRAPPER *_RUNNER \
    GOFLAGS npm_config_*";

/// These steer a loader, an interpreter or the shell. They may be in the environment already, so that even a plain
/// assignment reaches later programs.
const STEER: &str = "*PATH HOME PWD OLDPWD TMPDIR LD_* DYLD_* GLIBC_* MALLOC_* PYTHON* PERL* RUBY* GEM_* NODE_* NPM_* \
    JAVA* JDK_* CARGO* RUST* GO111MODULE GOROOT GOPROXY GOENV XDG_* SSH_* SSL_* *_HOME *_ROOT *CONFIG* *OPTS *OPTIONS \
    *FLAGS *_PROXY *_proxy *_CA_* CC CXX LD GZIP BZIP2 XZ_* ZDOTDIR VIRTUAL_ENV CLAUDE* CODEX* OPENCLAW* UID EUID PPID \
    GROUPS FUNCNAME PIPESTATUS DIRSTACK REPLY EPOCH* path cdpath fpath";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|pattern| glob::matches(pattern, name))
}

impl Tracer<'_> {
    /// `name=value` for the shell itself.
    pub(super) fn assign(&mut self, name: &str, value: &Arg) {
        let is_own = is_name(name) && !is_in(HOLD_COMMANDS, name) && !is_in(STEER, name);
        if !is_own || is_locale(name) {
            self.export(name, value);
        }
        self.state.widen(name, value.shape, is_own);
    }

    /// `name=value` in the environment of a program.
    pub(super) fn export(&mut self, name: &str, value: &Arg) {
        self.state.widen(name, value.shape, false);
        if !is_name(name) || !is_in(HARMLESS, name) {
            let problem = "is a variable that can change what programs run; leave it unset, or use an option instead";
            let hides_commands = !is_name(name) || is_in(HOLD_COMMANDS, name);
            self.block(Obstacle { hides_commands, ..Obstacle::new(Rule::Variable, name, problem) });
        } else if is_locale(name) && !self.is_ascii && !value.value().is_some_and(reads_like_utf8) {
            // In Big5 or GBK, a backslash can be the second half of a letter.
            let problem = "could change how bash reads the rest of the command; use a UTF-8 locale or `C`";
            self.block(Obstacle::hiding(Rule::Variable, name, problem));
        }
    }

    /// An argument of `env` or `export`, with or without `=value`.
    pub(super) fn export_pair(&mut self, pair: &Arg) {
        match pair.text.split_once('=') {
            Some((name, _)) => self.export(name, &pair.after(name.len() + 1)),
            None => self.export(pair.word(), &Arg::unknown(pair.word(), crate::arg::Shape::ANY, false)),
        }
    }
}

fn is_locale(name: &str) -> bool {
    matches!(name, "LANG" | "LC_ALL" | "LC_CTYPE")
}

fn reads_like_utf8(locale: &str) -> bool {
    matches!(locale, "" | "C" | "POSIX") || locale.to_ascii_lowercase().replace('-', "").ends_with(".utf8")
}
