//! `backup` and `restore`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use openclaw_node::logs::{self, Query};
use openclaw_policies::display::escape;
use serde_json::json;
use tokio::task::block_in_place;

use super::Context;
use crate::backup::{self, Contents, Outside, Scratch, swap};
use crate::home::Home;

const RESTART_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Write an archive, as `backup` alone does
    Create,
    /// Check an archive without restoring it
    Verify {
        /// A file that `backup` wrote
        archive: PathBuf,
    },
    /// The same as `restore`
    Restore(RestoreArguments),
}

#[derive(Args)]
struct Options {
    /// The archive's file, or a folder for it [default: the current folder]
    #[arg(short, long, global = true, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Leave the agents' workspaces out
    #[arg(long, global = true)]
    no_include_workspace: bool,
    /// Read the archive back and check it
    #[arg(long, global = true)]
    verify: bool,
    /// Only say what it would hold
    #[arg(long, global = true)]
    dry_run: bool,
}

#[derive(Args)]
pub struct RestoreArguments {
    /// A file that `backup` wrote
    archive: PathBuf,
    /// Restore into this new or empty folder, and leave the state folder alone
    #[arg(long, value_name = "FOLDER")]
    target: Option<PathBuf>,
    /// Go on with the messages that were unfinished. If they have been answered since, their commands run again
    #[arg(long)]
    resume: bool,
}

pub async fn run(context: Context, Arguments { action, options }: Arguments) -> Result<()> {
    match action.unwrap_or(Action::Create) {
        Action::Create => create(context, options).await,
        Action::Restore(arguments) if !options.dry_run => restore(context, arguments).await,
        Action::Verify { archive } | Action::Restore(RestoreArguments { archive, .. }) => {
            let (manifest, files) = block_in_place(|| backup::verify(&archive, &std::env::temp_dir(), &progress))?;
            let (at, state) = (&manifest.created_at, manifest.state.display());
            let payload = json!({"ok": true, "files": files, "manifest": manifest});
            context.out.show(&payload, || escape(&format!("It is whole: {files} files of {state}, as of {at}.")));
            Ok(())
        }
    }
}

async fn create(Context { home, out, .. }: Context, options: Options) -> Result<()> {
    let mut contents = Contents::plan(&home, options.output.as_deref(), !options.no_include_workspace).await?;
    let write = |contents: &mut Contents| -> Result<u64> {
        let files = backup::create(&home, &Scratch::take(&home)?, contents, &progress)?;
        options.verify.then(|| backup::verify(&contents.archive, &std::env::temp_dir(), &progress)).transpose()?;
        Ok(files)
    };
    let files = (!options.dry_run).then(|| block_in_place(|| write(&mut contents))).transpose()?;
    let mut payload = serde_json::to_value(&contents)?;
    (payload["files"], payload["verified"]) = (json!(files), json!(options.verify && files.is_some()));
    contents.warnings.iter().filter(|_| !out.json).for_each(|warning| eprintln!("warning: {}", escape(warning)));
    out.show(&payload, || {
        let sources = [&contents.state].into_iter().chain(&contents.outside);
        let sources: String = sources.map(|path| format!("\n  {}", path.display())).collect();
        let archive = contents.archive.display();
        escape(&match files {
            Some(files) => {
                format!("Wrote {archive}, with {files} files from:{sources}\nIt holds your keys, so keep it private.")
            }
            None => format!("It would write {archive}, from:{sources}"),
        })
    });
    Ok(())
}

pub async fn restore(context: Context, RestoreArguments { archive, target, resume }: RestoreArguments) -> Result<()> {
    ensure!(archive.is_file(), "there is no file {}", archive.display());
    let home = target.as_deref().map_or(Ok(context.home.clone()), |target| elsewhere(&context.home, target))?;
    let scratch = Scratch::take(&home)?;
    let lock = block_in_place(|| home.lock().ok());
    if lock.is_some() {
        swap::finish(&home).context("cannot finish an earlier restore")?;
    }
    let mut prepared = block_in_place(|| backup::prepare(&home, &scratch, &archive, resume, &progress))?;
    prepared.outside.iter_mut().filter(|_| target.is_none()).for_each(Outside::put_back);
    match lock {
        Some(_) => swap::finish(&home)?,
        None => restart(&context).await?,
    }

    let replaced = Some(&prepared.replaced).filter(|folder| folder.exists());
    let mut payload = serde_json::to_value(&prepared)?;
    (payload["state"], payload["replaced"]) = (json!(home.state.to_string_lossy()), json!(replaced));
    payload["restarted"] = lock.is_none().into();
    context.out.show(&payload, || {
        let mut lines = vec![format!("Restored {} as of {}.", home.state.display(), prepared.created_at)];
        lines.extend(lock.is_none().then(|| "The supervisor has started again on it.".to_owned()));
        lines.extend(replaced.map(|folder| format!("What was there is in {}.", folder.display())));
        lines.extend(
            (prepared.stopped > 0).then(|| format!("Unfinished messages that end as stopped: {}.", prepared.stopped)),
        );
        lines.extend(prepared.outside.iter().map(|Outside { belongs_at, restored_to }| {
            match belongs_at == restored_to {
                true => format!("Put back {}.", belongs_at.display()),
                false => format!("Left {} alone. Its copy is {}.", belongs_at.display(), restored_to.display()),
            }
        }));
        let moved = prepared.moved_from.iter().map(|old| old.display());
        lines.extend(moved.map(|old| format!("If the config names paths in {old}, change them before you start it.")));
        escape(&lines.join("\n"))
    });
    Ok(())
}

fn elsewhere(home: &Home, target: &Path) -> Result<Home> {
    let state = std::path::absolute(target.strip_prefix("~").map_or(target.into(), |rest| home.user.join(rest)))?;
    // An attempt that failed leaves these behind.
    let is_ours = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.is_ok_and(|entry| ["backup.lock", "supervisor.lock"].iter().any(|name| entry.file_name() == *name))
    };
    let is_free = !state.exists() || std::fs::read_dir(&state).is_ok_and(|mut entries| entries.all(is_ours));
    ensure!(is_free, "{} is not an empty folder; name a new one", state.display());
    Ok(Home { config: state.join("openclaw.json"), config_is_named: false, state, user: home.user.clone() })
}

/// Has the running supervisor stop, take the restored state and start again.
async fn restart(context: &Context) -> Result<()> {
    let (home, log) = (&context.home, context.home.log());
    let cursor = logs::tail(&log, Query::default())?.cursor;
    let asked = async { anyhow::Ok(context.connect().await?.call("backup.apply", json!({})).await?) };
    if let Err(error) = asked.await {
        swap::abandon(home)?;
        return Err(error.context("nothing was restored; stop the supervisor, and run this again"));
    }
    let started = block_in_place(|| logs::await_start(&log, cursor, RESTART_TIMEOUT));
    started.context("the supervisor did not start again")
}

fn progress(files: u64) {
    if files % 500 == 499 && std::io::stderr().is_terminal() {
        eprint!("{} files\r", files + 1);
    }
}
