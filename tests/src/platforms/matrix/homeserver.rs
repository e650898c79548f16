//! The one Synapse of a test process, which takes seconds to start. Tests share it, and no account or room.

use std::{
    io::{BufRead, BufReader, Read, Seek},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::platforms::servers::{Port, target};

pub const PASSWORD: &str = "dummy-password";

struct Running {
    synapse: Port,
    people: u16,
    /// It ends when its stdin closes, which is when this process does.
    _helper: Child,
}

static RUNNING: LazyLock<Running> = LazyLock::new(|| {
    let (synapse, mut log) = (Port::reserve(), tempfile::tempfile().expect("a log"));
    let mut command = Command::new(target("peers/synapse/bin/python"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/platforms/matrix/homeserver.py"));
    command.arg(synapse.number.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helper = command.stderr(log.try_clone().expect("a log")).spawn().expect("Python");
    let mut text = String::new();
    BufReader::new(helper.stdout.take().expect("a pipe")).read_line(&mut text).expect("a port");
    let people = text.trim().parse().unwrap_or_else(|_| {
        log.rewind().and_then(|()| log.read_to_string(&mut text)).expect("the log");
        panic!("{text}")
    });
    Running { synapse, people, _helper: helper }
});

#[derive(Clone)]
pub struct Homeserver {
    pub url: String,
    people: String,
    pub http: reqwest::Client,
}

/// One login of one user.
#[derive(Clone)]
pub struct Account {
    pub id: String,
    pub device: String,
    pub token: String,
    server: Homeserver,
}

impl Homeserver {
    pub async fn get() -> Self {
        let running = tokio::task::spawn_blocking(|| &*RUNNING).await.expect("Synapse");
        let url = |port| format!("http://127.0.0.1:{port}");
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        Self { url: url(running.synapse.number), people: url(running.people), http: http.build().expect("a client") }
    }

    pub async fn register(&self, name: &str) -> Account {
        let username = format!("{name}{:.8}", uuid::Uuid::new_v4().simple().to_string());
        let body = json!({ "username": username, "password": PASSWORD, "auth": { "type": "m.login.dummy" } });
        let login = answer(self.http.post(format!("{}/_matrix/client/v3/register", self.url)).json(&body)).await;
        let (id, device, token) = (text(&login["user_id"]), text(&login["device_id"]), text(&login["access_token"]));
        Account { id, device, token, server: self.clone() }
    }

    /// Calls a method of `People` in homeserver.py.
    pub async fn people(&self, method: &str, arguments: Value) -> Value {
        answer(self.http.post(format!("{}/{method}", self.people)).json(&arguments)).await
    }
}

impl Account {
    /// Gives this login keys, which it publishes.
    pub async fn start_encrypting(&self) {
        self.server.people("adopt", json!({ "user": self.id, "device": self.device, "token": self.token })).await;
    }

    /// Returns the recovery key.
    pub async fn set_up_cross_signing(&self) -> String {
        let identity = self.server.people("identity", json!({ "user": self.id })).await;
        self.call(Method::POST, "keys/device_signing/upload", identity["keys"].clone()).await;
        for (kind, data) in identity["data"].as_object().expect("an object") {
            self.call(Method::PUT, &format!("user/{}/account_data/{kind}", self.id), data.clone()).await;
        }
        text(&identity["recoveryKey"])
    }

    /// `path` follows `/_matrix/client/v3/`.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let request = self.request(method, &format!("client/v3/{path}"));
        answer(if body.is_null() { request } else { request.json(&body) }).await
    }

    pub async fn create_room(&self, mut settings: Value, encrypted: bool) -> String {
        if encrypted {
            let encryption = json!({ "type": "m.room.encryption", "content": { "algorithm": "m.megolm.v1.aes-sha2" } });
            settings["initial_state"] = json!([encryption]);
        }
        text(&self.call(Method::POST, "createRoom", settings).await["room_id"])
    }

    pub async fn invite(&self, room: &str, guest: &Account) {
        self.call(Method::POST, &format!("rooms/{room}/invite"), json!({ "user_id": guest.id })).await;
    }

    pub async fn join(&self, room: &str) {
        self.call(Method::POST, &format!("rooms/{room}/join"), json!({})).await;
    }

    /// Sends an event as it is, and returns its id.
    pub async fn send(&self, room: &str, kind: &str, content: Value) -> String {
        let path = format!("rooms/{room}/send/{kind}/{}", uuid::Uuid::new_v4());
        text(&self.call(Method::PUT, &path, content).await["event_id"])
    }

    pub async fn send_encrypted(&self, room: &str, content: Value, withhold_key: bool) -> String {
        let arguments = json!({ "user": self.id, "room": room, "content": content, "withhold": withhold_key });
        self.send(room, "m.room.encrypted", self.server.people("encrypt", arguments).await).await
    }

    pub async fn release_key(&self) {
        for share in self.server.people("release", json!({ "user": self.id })).await.as_array().expect("a list") {
            let path = format!("sendToDevice/m.room.encrypted/{}", uuid::Uuid::new_v4());
            self.call(Method::PUT, &path, share.clone()).await;
        }
    }

    /// Oldest first, with `decrypted` true where they were.
    pub async fn read(&self, room: &str) -> Vec<Value> {
        serde_json::from_value(self.server.people("read", json!({ "user": self.id, "room": room })).await)
            .expect("a list")
    }

    pub async fn upload(&self, bytes: Vec<u8>) -> String {
        let request = self.request(Method::POST, "media/v3/upload").header("content-type", "application/octet-stream");
        text(&answer(request.body(bytes)).await["content_uri"])
    }

    pub async fn download(&self, address: &Value) -> Vec<u8> {
        let request = self.request(Method::GET, &text(address).replace("mxc://", "client/v1/media/download/"));
        let response = request.send().await.and_then(reqwest::Response::error_for_status).expect("the file");
        response.bytes().await.expect("the file").into()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.server.http.request(method, format!("{}/_matrix/{path}", self.server.url)).bearer_auth(&self.token)
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).into()
}

async fn answer(request: RequestBuilder) -> Value {
    let response = request.send().await.expect("an answer");
    let (status, url) = (response.status(), response.url().clone());
    let body = response.text().await.expect("a body");
    assert!(status.is_success(), "{url}: {status} {body}");
    serde_json::from_str(&body).expect("JSON")
}
