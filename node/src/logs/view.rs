//! The `logs` command.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Local};
use clap::Args;

use super::{Level, Query, Record, Tail};

#[derive(Args)]
pub struct Arguments {
    /// Keep printing records as they are written
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest records to print
    #[arg(short = 'n', long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(..=5000))]
    limit: u16,
    /// Leave out what is less severe than this
    #[arg(long, ignore_case = true, default_value = "trace")]
    level: Level,
    /// Milliseconds between two looks, with --follow
    #[arg(long, value_name = "MS", default_value_t = 250, value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
    /// Print times in UTC instead of this machine's zone
    #[arg(long)]
    utc: bool,
    /// Print no colours
    #[arg(long, alias = "no-color")]
    plain: bool,
}

/// Shows a log on this machine, whether or not its program is running.
pub async fn show_file(path: &Path, arguments: Arguments, as_json: bool) -> Result<()> {
    let read = async |query| super::tail(path, query).with_context(|| format!("cannot read {}", path.display()));
    show(read, arguments, as_json).await
}

pub async fn show(mut read: impl AsyncFnMut(Query) -> Result<Tail>, arguments: Arguments, as_json: bool) -> Result<()> {
    let mut tail = read(Query::since(None)).await?;
    if tail.size == 0 {
        eprintln!("Nothing has been logged yet.");
    }
    let mut limit = usize::from(arguments.limit);
    // A reader that has gone, as `head` does, ends it.
    while arguments.print(&tail.lines, limit, as_json).is_ok() && arguments.follow {
        tokio::time::sleep(Duration::from_millis(arguments.interval.into())).await;
        match read(Query::since(Some(tail.cursor))).await {
            Ok(next) => tail = next,
            Err(error) => {
                eprintln!("{error:#}; trying again");
                tokio::time::sleep(Duration::from_secs(3)).await;
                (tail.lines, tail.truncated) = (Vec::new(), false);
            }
        }
        if tail.truncated {
            eprintln!("Some records came too fast to be shown.");
        }
        limit = usize::MAX;
    }
    Ok(())
}

impl Arguments {
    fn print(&self, lines: &[String], limit: usize, as_json: bool) -> io::Result<()> {
        let records = lines.iter().filter_map(|line| Record::parse(line));
        let wanted: Vec<_> = records.filter(|record| record.level <= self.level).collect();
        let mut out = io::stdout().lock();
        let has_colour =
            out.is_terminal() && !self.plain && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        wanted[wanted.len().saturating_sub(limit)..].iter().try_for_each(|record| match record.level {
            _ if as_json => write!(out, "{}", record.to_json()),
            Level::Error if has_colour => writeln!(out, "\x1b[31m{}\x1b[0m", self.text(record)),
            Level::Warn if has_colour => writeln!(out, "\x1b[33m{}\x1b[0m", self.text(record)),
            _ => writeln!(out, "{}", self.text(record)),
        })
    }

    fn text(&self, record: &Record) -> String {
        let time = DateTime::parse_from_rfc3339(&record.time).ok().filter(|_| !self.utc);
        let local = time.map(|time| time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string());
        record.to_text(local.as_ref().unwrap_or(&record.time))
    }
}
