//! Whole files, read and written by a companion: on the agent's machine, and no further than its sandbox reaches.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::{ChildIo, ChildSpec, Exit, Launcher};

const FILE_LIMIT: usize = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(60);
const MISSING: Exit = Exit::Code(44);

/// `ls` tells a file that is missing from one that is out of reach.
const READ: &str = r#"
[ -e "$1" ] || case $(LC_ALL=C ls -d "$1" 2>&1) in *'No such file'*) exit 44;; esac
[ -f "$1" ] || { echo "it is not a file that the sandbox can read" >&2; exit 1; }
exec cat "$1"
"#;
/// The file is not touched until all of the text has arrived.
const WRITE: &str = r#"
draft=$(mktemp "$TMPDIR/draft.XXXXXX") || exit
trap 'rm -f "$draft"' EXIT
cat >"$draft" && [ $(wc -c <"$draft") -eq "$2" ] && mkdir -p "${1%/*}/" && cat "$draft" >"$1"
"#;
const FIND: &str = r#"cd "$1" || exit; shift; for name; do [ -e "$name" ] && printf %s "$name" && exit; done; exit 44"#;

/// The first of `names` that is in `folder`.
pub(super) async fn find(launcher: &dyn Launcher, folder: &Path, names: &[&str]) -> Result<Option<String>, String> {
    let mut script = ChildSpec::script(FIND, [folder.to_string_lossy()]);
    script.add_args(names.iter().copied());
    let found =
        run(launcher, script, b"").await.map_err(|why| format!("Could not look in {}: {why}.", folder.display()));
    Ok(found?.map(|name| String::from_utf8_lossy(&name).into_owned()))
}

/// `None` if there is no such file. `line` counts from 1.
pub(super) async fn read(
    launcher: &dyn Launcher,
    path: &Path,
    line: Option<u32>,
    limit: Option<u32>,
) -> Result<Option<String>, String> {
    let failed = |why: &str| format!("Could not read {}: {why}.", path.display());
    let script = ChildSpec::script(READ, [path.to_string_lossy()]);
    let Some(bytes) = run(launcher, script, b"").await.map_err(|why| failed(&why))? else { return Ok(None) };
    let text = String::from_utf8(bytes).map_err(|_| failed("it is not UTF-8 text"))?;
    let lines = text.split_inclusive('\n').skip(line.unwrap_or(1).saturating_sub(1) as usize);
    Ok(Some(lines.take(limit.map_or(usize::MAX, |limit| limit as usize)).collect()))
}

pub(super) async fn write(launcher: &dyn Launcher, path: &Path, content: &str) -> Result<(), String> {
    let script = ChildSpec::script(WRITE, [path.to_string_lossy().into_owned(), content.len().to_string()]);
    let written = run(launcher, script, content.as_bytes()).await;
    written.map(drop).map_err(|why| format!("Could not write {}: {why}.", path.display()))
}

async fn run(launcher: &dyn Launcher, script: ChildSpec, input: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let exchange = async {
        let ChildIo { mut stdin, stdout, stderr, mut process } =
            launcher.launch(script).await.map_err(io::Error::other)?;
        // If it has ended already, its status says why.
        stdin.write_all(input).await.ok();
        stdin.shutdown().await.ok();
        drop(stdin);
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        stdout.take(FILE_LIMIT as u64 + 1).read_to_end(&mut output).await?;
        if output.len() > FILE_LIMIT {
            return Err(io::Error::other("it is over the limit of 16 MiB"));
        }
        stderr.take(2000).read_to_end(&mut complaint).await?;
        match process.wait().await {
            Exit::Code(0) => Ok(Some(output)),
            MISSING => Ok(None),
            _ => Err(io::Error::other(String::from_utf8_lossy(&complaint).trim())),
        }
    };
    timeout(DEADLINE, exchange).await.map_err(|_| "it took more than 60 s")?.map_err(|error| error.to_string())
}
