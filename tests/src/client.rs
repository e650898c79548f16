//! An operator on the gateway's WebSocket.

use openclaw_protocol::WireError;
use openclaw_protocol::client::{Client, ClientError, Endpoint};
use openclaw_protocol::handshake::{ClientInfo, Connect, Credentials};
use serde_json::{Value, json};

use crate::{PATIENCE, eventually, in_time};

pub const TOKEN: &str = "dummy-gateway-token";

pub struct Operator(pub Client);

pub fn connect_request(scopes: &[&str]) -> Connect {
    let client =
        ClientInfo { id: "test".into(), mode: "test".into(), platform: "linux".into(), ..ClientInfo::default() };
    let mut connect =
        Connect::operator(client, scopes, Credentials { token: Some(TOKEN.into()), ..Credentials::default() });
    connect.caps = vec!["tool-events".into()];
    connect
}

impl Operator {
    pub async fn connect(url: &str, scopes: &[&str]) -> Self {
        Self(
            Client::connect(Endpoint { url: url.into(), connect: connect_request(scopes), device: None })
                .await
                .unwrap(),
        )
    }

    pub async fn try_call(&mut self, method: &str, params: Value) -> Result<Value, WireError> {
        in_time(method, self.0.call(method, params)).await.map_err(|error| match error {
            ClientError::Refused(refusal) => refusal,
            ClientError::Link(cause) => panic!("{method}: {cause}"),
        })
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).await.unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// Skips events until one of this name fits.
    pub async fn event(&mut self, name: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let waiting = async {
            loop {
                let event = self.0.next_event().await.unwrap();
                if event.event == name && fits(&event.payload) {
                    return event.payload;
                }
            }
        };
        in_time(name, waiting).await
    }

    /// Returns the run id once the message is acknowledged.
    pub async fn send(&mut self, session: &str, text: &str) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        self.call("chat.send", json!({"sessionKey": session, "message": text, "idempotencyKey": id})).await;
        id
    }

    /// The status and the text of a run's outcome.
    pub async fn outcome(&mut self, run: &str) -> (String, String) {
        let result = self.call("agent.wait", json!({"runId": run, "timeoutMs": PATIENCE.as_millis()})).await;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        (text(&result["status"]), text(&result["result"]["payloads"][0]["text"]))
    }

    pub async fn reply(&mut self, run: &str) -> String {
        let (status, text) = self.outcome(run).await;
        assert_eq!(status, "ok", "{text}");
        text
    }

    /// One turn in the main session, which must succeed.
    pub async fn ask(&mut self, text: &str) -> String {
        self.ask_in("main", text).await
    }

    pub async fn ask_in(&mut self, session: &str, text: &str) -> String {
        let run = self.send(session, text).await;
        self.reply(&run).await
    }

    /// One turn in the main session, which must fail. Returns what the person is told.
    pub async fn ask_in_vain(&mut self, text: &str) -> String {
        let run = self.send("main", text).await;
        let (status, text) = self.outcome(&run).await;
        assert_eq!(status, "error", "{text}");
        text
    }

    /// Waits for a pending approval, and returns the oldest.
    pub async fn approval(&mut self) -> Value {
        eventually("an approval", async || self.call("exec.approval.list", Value::Null).await.get(0).cloned()).await
    }

    pub async fn answer(&mut self, approval: &Value, decision: &str) {
        self.call("exec.approval.resolve", json!({"id": approval["id"], "decision": decision})).await;
    }

    /// One turn that asks once. Returns the card and the reply.
    pub async fn ask_and_answer(&mut self, text: &str, decision: &str) -> (Value, String) {
        let run = self.send("main", text).await;
        let ask = async || {
            let ended = self.call("agent.wait", json!({"runId": run, "timeoutMs": 0})).await;
            assert_eq!(ended["status"], "timeout", "it ended without asking: {ended}");
            self.call("exec.approval.list", Value::Null).await.get(0).cloned()
        };
        let approval = eventually("an approval", ask).await;
        self.answer(&approval, decision).await;
        (approval["request"].clone(), self.outcome(&run).await.1)
    }

    /// The texts of a session's messages in one role.
    pub async fn history(&mut self, session: &str, role: &str) -> Vec<String> {
        let history = self.call("chat.history", json!({"sessionKey": session})).await;
        let text =
            |message: &Value| message["content"].as_str().or(message["content"][0]["text"].as_str()).map(str::to_owned);
        history["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == role)
            .filter_map(text)
            .collect()
    }
}
