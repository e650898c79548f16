//! The tools, as a client lists them.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

pub fn all() -> Vec<Tool> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let count = |about: &str| json!({"type": "integer", "minimum": 0, "description": about});
    let wait = count("How long to wait for the end. After that the run goes on. The default is 45, the most 600");
    let once = text("A call that repeats this key does nothing twice");
    let (run, session) = (text("From agent_run or node_run"), text("From conversations_list"));
    vec![
        reading("agents_list", "Lists the agents, with their models and workspaces.", &[], json!({})),
        tool(
            "agent_run",
            "Gives an agent a message and returns its reply. The agent works in its own workspace, not in yours.",
            &["message"],
            json!({"message": {"type": "string"}, "agent": text("From agents_list"),
                "session_key": text("The conversation to continue or start. The default is \"mcp\""),
                "wait_seconds": wait, "idempotency_key": once}),
        ),
        reading(
            "run_wait",
            "Waits for a run that is still going, and returns its result.",
            &["run_id"],
            json!({"run_id": run, "wait_seconds": wait}),
        ),
        tool("run_cancel", "Stops a run and all that it started.", &["run_id"], json!({"run_id": run})),
        reading(
            "conversations_list",
            "Lists conversations, the latest first.",
            &[],
            json!({"search": text("Part of a key or label"), "agent": text("From agents_list"),
                "limit": count("The default is 50"), "offset": count("How many to skip")}),
        ),
        reading(
            "messages_read",
            "Reads the latest messages of a conversation, oldest first.",
            &["session_key"],
            json!({"session_key": session, "limit": count("The default is 20"), "offset": count("How many of the latest to skip")}),
        ),
        tool(
            "messages_send",
            "Sends Markdown to a chat as the bot. Give `channel` and `to`, or a conversation to answer its chat.",
            &["text"],
            json!({"text": {"type": "string"}, "channel": text("Such as telegram or slack"), "to": text("A chat's id, or user:ID"),
                "account_id": {"type": "string"}, "thread_id": {"type": "string"}, "session_key": session, "idempotency_key": once}),
        ),
        reading("nodes_list", "Lists the other machines.", &[], json!({})),
        tool(
            "node_run",
            "Runs a bash command in a node's sandbox and returns its output. The policy may ask a person first.",
            &["node", "command"],
            json!({"node": text("From nodes_list"), "command": {"type": "string"}, "agent": text("Whose policy holds"),
                "wait_seconds": wait, "idempotency_key": once}),
        ),
    ]
}

fn tool(name: &'static str, about: &'static str, required: &[&str], properties: Value) -> Tool {
    let schema = [("type", json!("object")), ("required", json!(required)), ("properties", properties)];
    Tool::new(name, about, JsonObject::from_iter(schema.map(|(key, value)| (key.to_owned(), value))))
}

fn reading(name: &'static str, about: &'static str, required: &[&str], properties: Value) -> Tool {
    tool(name, about, required, properties).with_annotations(ToolAnnotations::new().read_only(true))
}
