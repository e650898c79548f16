//! Both ends of the plugin protocol, joined by a pipe.

use std::sync::{Arc, Mutex};

use openclaw_channels::{plugin::*, *};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split};

/// Reports one press, then fails with the notice that it got back.
#[derive(Deserialize)]
struct Parrot {
    name: String,
}

#[async_trait]
impl Channel for Parrot {
    fn capabilities(&self) -> Capabilities {
        Capabilities { media: true, ..Capabilities::default() }
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        inbox.alive();
        let press = Press { chat: Chat::default(), message: "1".into(), sender: Sender::default(), data: "x".into() };
        match inbox.deliver(Event::Press(press), cursor).await {
            Ok(notice) => Error::new(ErrorKind::Revoked, notice.unwrap_or_default()),
            Err(error) => error,
        }
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Upload { file, .. } => Ok(Done::File { file: File { name: self.name.clone(), ..file } }),
            _ => Err(Error::rate_limited(std::time::Duration::from_secs(3))),
        }
    }
}

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn note(&self, line: String) {
        self.0.lock().expect("no panic").push(line);
    }
}

#[async_trait]
impl Inbox for Log {
    async fn deliver(&self, _: Event, cursor: Option<String>) -> Result<Option<String>, Error> {
        self.note(format!("deliver {cursor:?}"));
        Ok(Some("noted".into()))
    }

    async fn advance(&self, cursor: String) -> Result<(), Error> {
        self.note(cursor);
        Ok(())
    }

    fn alive(&self) {
        self.note("alive".into());
    }
}

fn setup(config: Value) -> Setup {
    Setup { account: "default".into(), config, state_dir: "/state".into(), ping_seconds: 30, unknown: Vec::new() }
}

fn parrot() -> DuplexStream {
    let (ours, theirs) = duplex(4096);
    let (reader, writer) = split(theirs);
    tokio::spawn(serve_on(reader, writer, |setup| Ok(Arc::new(setup.parse::<Parrot>()?))));
    ours
}

async fn connect(link: DuplexStream, setup: &mut Setup) -> Result<Plugin, Error> {
    let (reader, writer) = split(link);
    Plugin::connect(reader, writer, setup).await
}

#[tokio::test]
async fn the_whole_contract_crosses_the_pipe() {
    let mut setup = setup(json!({ "name": "polly", "colour": "red" }));
    let plugin = connect(parrot(), &mut setup).await.unwrap();
    assert!(plugin.capabilities().media);
    assert_eq!(setup.unknown, ["colour"]);

    let file = File { name: "a".into(), mime: "image/png".into(), bytes: (0..=255).cycle().take(100_000).collect() };
    let done = plugin.perform(Action::Upload { chat: Chat::default(), file: file.clone(), key: "k".into() }).await;
    assert_eq!(done, Ok(Done::File { file: File { name: "polly".into(), ..file } }));
    let refused = plugin.perform(Action::Typing { chat: Chat::default() }).await.unwrap_err();
    assert_eq!(refused.kind, ErrorKind::RateLimited { wait_ms: 3000 });

    let log = Arc::new(Log::default());
    assert_eq!(plugin.listen(Some("7".into()), log.clone()).await, Error::new(ErrorKind::Revoked, "noted"));
    assert_eq!(*log.0.lock().unwrap(), ["alive", "deliver Some(\"7\")"]);
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let error = connect(parrot(), &mut setup(json!({ "name": 5 }))).await.err().unwrap();
    assert_eq!(error, Error::permanent("name: invalid type: integer `5`, expected a string"));
}

#[tokio::test]
async fn a_plugin_that_misbehaves_is_an_error_and_no_hang() {
    let newer = r#"{"jsonrpc":"2.0","id":1,"result":{"version":2,"capabilities":{}}}"#;
    for (answer, expected) in [(Some("starting up"), "stderr"), (Some(newer), "version 2"), (None, "closed")] {
        let (ours, theirs) = duplex(4096);
        tokio::spawn(async move {
            let mut theirs = BufReader::new(theirs);
            theirs.read_line(&mut String::new()).await.unwrap();
            if let Some(answer) = answer {
                theirs.write_all(format!("{answer}\n").as_bytes()).await.unwrap();
            }
        });
        let error = connect(ours, &mut setup(json!({}))).await.err().unwrap();
        assert!(error.message.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_action_that_a_plugin_dies_in_is_unconfirmed_and_a_later_one_is_not() {
    let (ours, theirs) = duplex(4096);
    tokio::spawn(async move {
        let mut theirs = BufReader::new(theirs);
        theirs.read_line(&mut String::new()).await.unwrap();
        let hello = json!({ "jsonrpc": "2.0", "id": 1, "result": { "version": 1, "capabilities": {} } });
        theirs.write_all(format!("{hello}\n").as_bytes()).await.unwrap();
        theirs.read_line(&mut String::new()).await.unwrap();
    });
    let plugin = connect(ours, &mut setup(json!({}))).await.unwrap();
    for kind in [ErrorKind::Unconfirmed, ErrorKind::Passing] {
        assert_eq!(plugin.perform(Action::Send(Outgoing::default())).await.unwrap_err().kind, kind);
    }
}
