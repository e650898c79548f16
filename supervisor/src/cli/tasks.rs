//! `tasks`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::Context;
use super::output::{local_time, table, text};
use crate::tasks::{Kind, Notify, State};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest tasks, each under the one that started it (the default)
    List(Filter),
    /// Show a task with its result and all that it started
    Show {
        /// The id that `tasks list` shows
        task: String,
    },
    /// Cancel a task and all that it started, or a whole flow
    Cancel {
        /// A task's or a flow's id
        task: String,
    },
    /// Choose how much is reported of a task
    Notify {
        /// The id that `tasks list` shows
        task: String,
        /// What to report
        policy: Notify,
    },
    /// Start the flow in a JSON5 file: { tasks: [{ label, task, agentId, after: [label] }] }
    Start {
        /// The flow's file
        file: PathBuf,
    },
}

#[derive(Default, clap::Args)]
struct Filter {
    /// Only tasks in this state
    #[arg(long)]
    status: Option<State>,
    /// Only tasks of this kind
    #[arg(long)]
    runtime: Option<Kind>,
    /// Only this flow's tasks
    #[arg(long)]
    flow: Option<String>,
    /// At most 500 [default: 100]
    #[arg(long)]
    limit: Option<u32>,
}

pub async fn run(context: Context, arguments: Arguments) -> Result<ExitCode> {
    let (mut client, out) = (context.connect().await?, context.out);
    match arguments.action.unwrap_or(Action::List(Filter::default())) {
        Action::List(Filter { status, runtime, flow, limit }) => {
            let filter = json!({"status": status, "runtime": runtime, "flowId": flow, "limit": limit});
            let listed = client.call("tasks.list", filter).await?;
            out.show(&listed, || tree(each(&listed["tasks"]).collect()));
        }
        Action::Show { task } => {
            let found = client.call("tasks.get", json!({"taskId": task})).await?;
            out.show(&found, || describe(&found));
        }
        Action::Cancel { task } => {
            let done = client.call("tasks.cancel", json!({"taskId": task})).await?;
            ensure!(done["found"] == true, "there is no task or flow {task}; `tasks list` shows them");
            out.show(&done, || {
                if done["cancelled"] == true { "Cancelled." } else { "It had ended already." }.to_owned()
            });
        }
        Action::Notify { task, policy } => {
            out.show(&client.call("tasks.notify", json!({"taskId": task, "notify": policy})).await?, || {
                "Set.".to_owned()
            });
        }
        Action::Start { file } => {
            let written = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let flow =
                crate::config::parse_json5(&written).map_err(|problem| anyhow!("{}:{problem}", file.display()))?;
            let started = client.call("tasks.start", flow).await?;
            out.show(&started, || {
                format!("Started the flow {}.\n\n{}", text(&started["flowId"]), tree(each(&started["tasks"]).collect()))
            });
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn tree(mut tasks: Vec<&Value>) -> String {
    tasks.sort_by_key(|task| task["createdAt"].as_i64());
    let is_root = |task: &&Value| !tasks.iter().any(|other| other["id"] == task["parentTaskId"]);
    let mut waiting: Vec<_> = tasks.iter().copied().filter(is_root).rev().map(|task| (0, task)).collect();
    let mut rows = Vec::new();
    while let Some((depth, task)) = waiting.pop() {
        waiting.extend(
            tasks.iter().rev().filter(|child| child["parentTaskId"] == task["id"]).map(|child| (depth + 1, *child)),
        );
        rows.push(json!([depth, task]));
    }
    table(&rows.into(), "There is no task.", ["TASK", "KIND", "STATUS", "AGENT", "TITLE", "PROGRESS"], |row| {
        let [id, kind, status, agent, title, progress] =
            ["id", "kind", "status", "agentId", "title", "progressSummary"].map(|field| text(&row[1][field]));
        let branch =
            row[0].as_u64().and_then(|depth| depth.checked_sub(1)).map(|above| "  ".repeat(above as usize) + "└ ");
        [branch.unwrap_or_default() + &id, kind, status, agent, title, progress]
    })
}

fn describe(found: &Value) -> String {
    let task = &found["task"];
    let fields = [
        ("Session", "childSessionKey"),
        ("Owner", "ownerKey"),
        ("For", "requestedBy"),
        ("Flow", "flowId"),
        ("Notify", "notifyPolicy"),
        ("Delivery", "deliveryStatus"),
        ("Note", "note"),
        ("Created", "createdAt"),
        ("Started", "startedAt"),
        ("Ended", "endedAt"),
        ("Result", "result"),
    ];
    let lines = fields.into_iter().filter(|(_, field)| !task[field].is_null()).map(|(label, field)| {
        format!("\n{label:<9} {}", if field.ends_with("At") { local_time(&task[field]) } else { text(&task[field]) })
    });
    format!("{}\n{}", tree(each(&found["descendants"]).chain([task]).collect()), lines.collect::<String>())
}
