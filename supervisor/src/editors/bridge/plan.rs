//! An agent's plan, gathered from its calls of planning tools.

use indexmap::IndexMap;
use openclaw_acp::agent::schema::{Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus};
use serde_json::Value;

const MAX_STEPS: usize = 200;

/// By the agent's id for each.
#[derive(Default)]
pub struct Steps(IndexMap<String, PlanEntry>);

/// claude changes one task at a time. codex and ACP backends send the whole plan.
pub fn is_planning(tool: &str) -> bool {
    matches!(tool, "TaskCreate" | "TaskUpdate" | "TaskGet" | "TaskList" | "update_plan")
}

impl Steps {
    /// The whole plan, if the call changed it.
    pub fn change(&mut self, tool: &str, arguments: &Value, output: &str) -> Option<Plan> {
        match tool {
            "update_plan" => {
                let steps =
                    arguments["plan"].as_array()?.iter().filter_map(|step| entry(&step["step"], &step["status"]));
                self.0 = steps.enumerate().map(|(at, step)| (at.to_string(), step)).collect();
            }
            "TaskCreate" => {
                // As in "Task #3 created successfully".
                let id = output.split_once('#')?.1.split_whitespace().next()?;
                self.0.insert(id.to_owned(), entry(&arguments["subject"], &Value::Null)?);
            }
            "TaskUpdate" if arguments["status"] == "deleted" => {
                drop(self.0.shift_remove(arguments["taskId"].as_str()?))
            }
            "TaskUpdate" => {
                let step = self.0.get_mut(arguments["taskId"].as_str()?)?;
                step.status = status(&arguments["status"]).unwrap_or(step.status.clone());
                step.content = arguments["subject"].as_str().unwrap_or(&step.content).to_owned();
            }
            _ => return None,
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_STEPS));
        Some(Plan::new(self.0.values().cloned().collect()))
    }
}

fn entry(text: &Value, state: &Value) -> Option<PlanEntry> {
    Some(PlanEntry::new(text.as_str()?, PlanEntryPriority::Medium, status(state).unwrap_or(PlanEntryStatus::Pending)))
}

fn status(word: &Value) -> Option<PlanEntryStatus> {
    match word.as_str()? {
        "pending" => Some(PlanEntryStatus::Pending),
        "in_progress" | "inProgress" => Some(PlanEntryStatus::InProgress),
        "completed" => Some(PlanEntryStatus::Completed),
        _ => None,
    }
}
