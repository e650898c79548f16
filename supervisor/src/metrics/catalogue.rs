//! Every metric. Where OpenClaw has the same one, it has that name.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Counter,
    Gauge,
    /// A histogram: of seconds for Prometheus, and of milliseconds for OpenTelemetry.
    Durations,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub name: &'static str,
    /// Without the prefix.
    pub otel_name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

/// Upper bounds in seconds, from a file that is read to a turn that waits for a person.
pub const BUCKETS: [f64; 14] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 600.0, 1800.0];

macro_rules! metrics {
    ($($constant:ident: $kind:ident $name:literal $otel_name:literal $help:literal;)+) => {
        $(pub const $constant: &Metric = &Metric { name: $name, otel_name: $otel_name, kind: Kind::$kind, help: $help };)+
    };
}

metrics! {
    RECEIVED: Counter "openclaw_message_received_total" "message.received" "Messages that were accepted.";
    PROCESSED: Counter "openclaw_message_processed_total" "message.processed" "Messages that got their outcome.";
    MESSAGE_TIME: Durations "openclaw_message_processed_duration_seconds" "message.duration_ms"
        "From a message's arrival to its outcome.";
    WAIT: Durations "openclaw_queue_lane_wait_seconds" "queue.wait_ms" "From a message's arrival to its turn.";
    RUNS: Counter "openclaw_run_completed_total" "run.completed" "Turns that ended.";
    RUN_TIME: Durations "openclaw_run_duration_seconds" "run.duration_ms" "How long turns took.";
    TOKENS: Counter "openclaw_model_tokens_total" "tokens" "Tokens that models read and wrote.";
    COST: Counter "openclaw_model_cost_usd_total" "cost.usd" "What the tokens with a known price cost.";
    TOOLS: Counter "openclaw_tool_execution_total" "tool.execution" "Tool calls that the gate allowed.";
    BLOCKED: Counter "openclaw_tool_execution_blocked_total" "tool.execution.blocked"
        "Tool calls that the gate refused.";
    TOOL_TIME: Durations "openclaw_tool_execution_duration_seconds" "tool.execution.duration_ms"
        "From a tool call's permit to its end.";
    CALLS: Counter "openclaw_gateway_rpc_requests_total" "gateway.rpc.requests" "Calls of gateway methods.";
    DROPPED: Counter "openclaw_prometheus_series_dropped_total" "series.dropped"
        "Measurements that were left out, as their metric had too many series.";

    BUILD: Gauge "openclaw_gateway_build_info" "gateway.build_info" "The running version.";
    RUNNING: Gauge "openclaw_turns_running" "turns.running" "Turns that are running.";
    WAITING: Gauge "openclaw_messages_waiting" "messages.waiting" "Messages that wait for a turn.";
    APPROVALS: Gauge "openclaw_approvals_pending" "approvals.pending" "Approvals that wait for a person.";
    TASKS: Gauge "openclaw_tasks_open" "tasks.open" "Background tasks that have not ended.";
    SESSIONS: Gauge "openclaw_sessions" "sessions" "Stored sessions.";
    AGENTS: Gauge "openclaw_agent_processes" "agent.processes" "Agent processes, busy or warm.";
    CLIENTS: Gauge "openclaw_gateway_clients" "gateway.clients" "Connections to the gateway.";
    CHANNEL_UP: Gauge "openclaw_channel_up" "channel.up" "1 while a chat account is healthy.";
    OUTBOX: Gauge "openclaw_channel_outbox_messages" "channel.outbox" "Replies that a chat account has yet to send.";
    NODE_UP: Gauge "openclaw_node_up" "node.up" "1 while a paired node is connected.";
    CONFIG_OK: Gauge "openclaw_config_valid" "config.valid" "0 while the latest edit of the config is not applied.";
    DATABASE: Gauge "openclaw_database_bytes" "database.bytes" "The size of the database.";
    MEMORY: Gauge "openclaw_memory_bytes" "memory.bytes" "The supervisor's own memory.";
    CPU: Counter "process_cpu_seconds_total" "process.cpu_seconds" "The supervisor's own processor time.";
    START: Gauge "process_start_time_seconds" "process.start_time_seconds" "When it started, in Unix time.";
}
