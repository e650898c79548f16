//! A node that the test plays itself, frame by frame.

use openclaw_protocol::client::{Client, ClientError, Endpoint};
use openclaw_protocol::handshake::{Connect, Credentials};
use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::{Operator, TOKEN};
use serde_json::{Value, json};

pub struct Phone {
    pub id: String,
    pub link: Operator,
    pub token: String,
}

impl Phone {
    /// Paired silently, as it has the shared token and comes over loopback.
    pub async fn connect(url: &str, seed: u8, name: &str, commands: &[&str]) -> Self {
        let auth = Credentials { token: Some(TOKEN.into()), ..Credentials::default() };
        Self::try_connect(url, seed, name, commands, auth).await.unwrap()
    }

    pub async fn try_connect(
        url: &str,
        seed: u8,
        name: &str,
        commands: &[&str],
        auth: Credentials,
    ) -> Result<Self, ClientError> {
        let key = DeviceKey::from_seed(&[seed; 32]);
        let connect = Connect::node(name, Vec::new(), commands.iter().map(|&name| name.to_owned()).collect(), auth);
        let client = Client::connect(Endpoint { url: url.into(), connect, device: Some(key.clone()) }).await?;
        let token = client.hello()["auth"]["deviceToken"].as_str().unwrap().to_owned();
        Ok(Self { id: key.id(), link: Operator(client), token })
    }

    /// The next invocation, with its parameters parsed into `params`.
    pub async fn request(&mut self) -> Value {
        let mut request = self.link.event("node.invoke.request", |_| true).await;
        request["params"] = serde_json::from_str(request["paramsJSON"].as_str().unwrap()).unwrap();
        request
    }

    pub async fn answer(&mut self, request: &Value, payload: Value) -> Value {
        self.link
            .call("node.invoke.result", json!({"id": request["id"], "nodeId": self.id, "ok": true, "payload": payload}))
            .await
    }
}
