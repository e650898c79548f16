//! Which file a command's name leads to.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Context, Tracer};
use crate::arg::Arg;
use crate::obstacle::Obstacle;
use crate::resolver::normalize;
use crate::{Rule, programs};

pub(crate) struct Program {
    /// The hit on `PATH`, or the path that was written, made absolute.
    pub path: PathBuf,
    /// With symlinks resolved.
    pub real: PathBuf,
    /// The agent cannot change where `path` leads.
    pub fixed_route: bool,
    /// Nor can it change the program.
    pub trusted: bool,
    /// Its name alone would find it.
    pub on_path: bool,
}

impl Program {
    pub fn is_in_system_folder(&self) -> bool {
        self.path.parent().is_some_and(|folder| folder == Path::new("/usr/bin") || folder == Path::new("/bin"))
    }

    pub fn real_name(&self) -> &str {
        self.real.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
}

impl Tracer<'_> {
    pub(super) fn find(&mut self, name: &str, context: Context) -> Option<Rc<Program>> {
        let program = if name.contains('/') && !name.starts_with('/') {
            let Some(folder) = self.afford(64).then(|| self.state.folders.only(self.resolver)).flatten() else {
                let problem = "is relative to a folder that is not known; use `cd FOLDER && ...`, or a full path";
                self.block(Obstacle::new(Rule::Expansion, name, problem));
                return None;
            };
            self.cached(&folder.join(name).to_string_lossy())
        } else {
            self.cached(name)
        };
        if context.default_path
            && !name.contains('/')
            && !program.as_ref().is_some_and(|found| found.is_in_system_folder())
        {
            self.block(Obstacle::new(Rule::Variable, name, "would be looked for without PATH; give its full path"));
        }
        program
    }

    fn cached(&mut self, name: &str) -> Option<Rc<Program>> {
        if !self.found.contains_key(name) {
            // A look-up costs as much as reading a good many bytes.
            let affordable = name.len() <= 4096 && self.afford(64 * (1 + name.matches('/').count()));
            let program = affordable.then(|| self.locate(name)).flatten();
            self.found.insert(name.to_owned(), program.map(Rc::new));
        }
        self.found[name].clone()
    }

    fn locate(&self, name: &str) -> Option<Program> {
        let resolver = self.resolver;
        let is_path = name.contains('/');
        let written =
            if is_path { name.into() } else { resolver.find_program(name).filter(|hit| hit.is_absolute())? };
        let real = resolver.canonical(&written)?;
        let is_fixed = |path: &Path| {
            // Under /proc and /dev, a path means something else to each process.
            !resolver.is_agent_writable(path) && !path.starts_with("/proc") && !path.starts_with("/dev")
        };
        // A folder on PATH is the operator's choice, but a written path can pass through any number of links.
        let mut folders =
            written.ancestors().skip(1).take(if is_path { usize::MAX } else { usize::from(real != written) });
        let fixed_route = is_fixed(&written)
            && folders.all(|folder| {
                is_fixed(&normalize(folder)) && resolver.canonical(folder).is_some_and(|real| is_fixed(&real))
            });
        let file_name = written.file_name()?;
        let path = if is_path { resolver.canonical(written.parent()?)?.join(file_name) } else { written.clone() };
        let hit = || resolver.canonical(&resolver.find_program(file_name.to_str()?)?);
        Some(Program {
            on_path: !is_path || hit().as_ref() == Some(&real),
            trusted: fixed_route && is_fixed(&real),
            // A link that the agent could redirect must not pass for the folder that it leads to now.
            path: if fixed_route || path == normalize(&written) { path } else { written },
            real,
            fixed_route,
        })
    }
}

/// The name under which the table knows a program, and its arguments as that program sees them.
pub(super) fn identify<'a>(name: &'a str, program: Option<&'a Program>, args: &[Arg]) -> (&'a str, Vec<Arg>) {
    let written = name.rsplit('/').next().unwrap_or(name);
    // Many programs go by the name that they are called, but a link of the agent's may be called anything.
    let is_own_name = programs::is_listed(written) && program.is_none_or(|program| program.trusted);
    let real = program.map(Program::real_name).filter(|real| !is_own_name && programs::is_listed(real));
    match written.strip_prefix("git-") {
        Some(subcommand) if real.is_none_or(|real| real == "git") && programs::is_git_command(subcommand) => {
            ("git", std::iter::once(Arg::literal(subcommand)).chain(args.iter().cloned()).collect())
        }
        _ => (real.unwrap_or(written), args.to_vec()),
    }
}
