//! The time of one check, with programs looked up on the real disk. Nothing is run.

#[path = "../tests/differential/disk.rs"]
mod disk;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use openclaw_policies::{ApprovalsFile, CommandPolicy};
use serde_json::{Value, from_value, json};

const TARGET: Duration = Duration::from_micros(100);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let disk =
        disk::Disk { path: ["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into).into(), writable: "/tmp".into() };
    let started = Instant::now();
    let exec = from_value(json!({ "deny": ["git push --force"], "alwaysAsk": ["git push"] }))?;
    let policy = CommandPolicy::new(&exec, None, &ApprovalsFile::default(), "main", Path::new("/"));
    let time = |command: &str| {
        let started = Instant::now();
        black_box(policy.check(black_box(command), Path::new("/tmp"), &disk));
        started.elapsed()
    };
    time("ls");
    println!("first check, with the table loaded: {:.1?}", started.elapsed());

    let cases = include_str!("../tests/cases/exec-policy.jsonl").lines().map(serde_json::from_str);
    let cases: Vec<Value> = cases.collect::<Result<_, _>>()?;
    let commands: Vec<&str> = cases.iter().filter_map(|case| case["command"].as_str()).collect();
    let mut times: Vec<_> = (0..200).flat_map(|_| &commands).map(|command| time(command)).collect();
    times.sort();
    let median = times[times.len() / 2];
    println!("{} cases: median {median:.1?}, 99th percentile {:.1?}", commands.len(), times[times.len() * 99 / 100]);

    for (start, unit, end) in [
        ("", "ls; ", ""),
        ("", "ls | ", "ls"),
        ("", "ls && ", "ls"),
        ("", "cd a; ./x; ", ""),
        ("git log ", "-p ", ""),
        ("echo ", "$(ls)", ""),
        ("echo ", "\"$a\"", ""),
        ("[ ", "a -a ", "a ]"),
        ("", "a=1 ", ""),
        ("", "cat <<E\nE\n", ""),
        ("awk '", "/a/;", "'"),
    ] {
        let command = format!("{start}{}{end}", unit.repeat((256 * 1024 - 16) / unit.len()));
        println!("256 KiB of {unit:?}: {:.0?}", time(&command));
    }
    if median > TARGET { Err(format!("the median is over {TARGET:?}").into()) } else { Ok(()) }
}
