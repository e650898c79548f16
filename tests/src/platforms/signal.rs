//! A fake of signal-cli, as a child and as an HTTP daemon.

use std::{collections::VecDeque, convert::Infallible};

use axum::{
    body::Body,
    extract::ws::WebSocket,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, Link, Post, Shared, USERS, World,
        rest::{Outcome, Refusal, found, reply, require, text},
    },
    program::{self, Program},
};

pub type Signal = Fake<SignalCli>;

pub const NUMBER: &str = "+15550100000";

#[derive(Default)]
pub struct SignalCli {
    waiting: VecDeque<Value>,
    /// The daemon's client.
    stream: Option<mpsc::UnboundedSender<String>>,
}

impl Signal {
    pub fn daemon_url(&self) -> String {
        self.shared.change(|world| format!("http://{}", world.address))
    }

    /// A message that signal-cli does not decrypt, since its sender has a new key.
    pub fn receive_untrusted(&self, user: User) {
        let (envelope, exception) =
            (json!({ "source": SignalCli::user_id(user) }), json!({ "type": "UntrustedIdentityException" }));
        self.shared.change(|world| world.own.hand_over(json!({ "envelope": envelope, "exception": exception })));
    }

    pub fn receive(&self, envelope: Value) {
        self.shared.change(|world| world.own.receive(envelope));
    }
}

impl SignalCli {
    fn receive(&mut self, envelope: Value) {
        self.hand_over(json!({ "envelope": envelope, "account": NUMBER }));
    }

    fn hand_over(&mut self, received: Value) {
        match &self.stream {
            Some(stream) => drop(stream.send(format!(":\n\nevent:receive\ndata:{received}\n\n"))),
            None => self.waiting.push_back(received),
        }
    }
}

pub fn uuid(user: User) -> String {
    format!("00000000-0000-4000-8000-00000000000{}", user as u8 + 1)
}

impl Dialect for SignalCli {
    const NAME: &str = "signal";
    const GROUP: &str = "Zm9yIHRlc3Rz+/b25seSwgbm90IGEgcmVhbCBncm91cA=";
    const FEATURES: Features = Features { typing: true, replies: true, backlog: true, ..Features::BASIC };

    fn config(root: &str) -> Value {
        json!({ "account": NUMBER, "transport": { "cliPath": program::relay::<Self>(root) }, "sandbox": program::sandbox(root) })
    }

    fn user_id(user: User) -> &'static str {
        ["+15550100001", "+15550100002", "+15550100003"][user as usize]
    }

    fn hears(world: &World<Self>) -> bool {
        world.link(world.connections) == Link::Open
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let time = world.serial();
        let mut data = json!({ "timestamp": time, "message": say.text });
        if say.mention {
            data["message"] = format!("\u{fffc} {}", say.text).into();
            data["mentions"] = json!([{ "name": NUMBER, "number": NUMBER, "start": 0, "length": 1 }]);
        }
        if place == Place::Group {
            data["groupInfo"] = json!({ "groupId": Self::GROUP, "type": "DELIVER" });
        }
        if let Some(id) = say.reply_to {
            data["quote"] = json!({ "id": id.parse::<u64>().ok(), "author": NUMBER, "authorNumber": NUMBER });
        }
        if let Some(file) = say.file {
            let id = world.keep_file(file.clone());
            data["attachments"] =
                json!([{ "id": id, "filename": file.name, "contentType": file.mime, "size": file.bytes.len() }]);
        }
        let now = world.now().as_millis() as u64;
        world.own.receive(json!({
            "sourceNumber": Self::user_id(user), "sourceUuid": uuid(user), "sourceName": format!("{user:?}"),
            "timestamp": time, "serverReceivedTimestamp": now, "dataMessage": data,
        }));
        world.add(Post::new(place, Some(user), &format!("{time}:{}", uuid(user)), Value::Null))
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        match (call.method.as_str(), call.path.as_str()) {
            ("POST", "/api/v1/rpc") if call.arguments["params"]["account"] == NUMBER => {
                reply(200, program::answer(shared, &call.arguments).await)
            }
            ("GET", "/api/v1/events") if call.query["account"] == NUMBER => {
                let (stream, mut events) = mpsc::unbounded_channel();
                shared.change(|world| (world.own.stream, _) = (Some(stream), world.connect()));
                let events =
                    futures_util::stream::poll_fn(move |cx| events.poll_recv(cx).map(|it| it.map(Ok::<_, Infallible>)));
                ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
            }
            _ => reply(400, program::wrong(shared, format!("unsupported request: {}", call.path))),
        }
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        program::converse(shared, uri, socket).await;
    }
}

impl Program for SignalCli {
    const ARGUMENTS: &str = "-a++15550100000+jsonRpc+--ignore-stories";
    const LIBRARY: &str = "lib/relay.jar";
    /// It writes to its data folder and to Java's temporary one, and knows only Java's proxy, with no password.
    const PRELUDE: &str = r#"
[ "$1" = --config ]; touch "$2/used"; shift 2
property() { echo "$JAVA_OPTS" | xargs -n1 | sed -n "s/^-D$1=//p"; }
touch "$(property java.io.tmpdir)/library.so"
export http_proxy="http://$(property https.proxyHost):$(property https.proxyPort)"
export https_proxy="$http_proxy" HTTP_PROXY="$http_proxy" HTTPS_PROXY="$http_proxy""#;

    fn starts(world: &mut World<Self>) -> Result<(), &'static str> {
        if world.has(Fault::Revoke) { Err("User +15550100000 is not registered.") } else { Ok(()) }
    }

    fn notification(world: &mut World<Self>) -> Option<(&'static str, Value)> {
        Some(("receive", world.own.waiting.pop_front()?))
    }

    async fn call(shared: &Shared<Self>, method: &str, params: &Value) -> Result<Value, Value> {
        let failed = |code: i32, result: Value| json!({ "code": code, "message": "Failed to send message", "data": { "response": { "results": [result] } } });
        route(shared, method, params).await.map_err(|refusal| match refusal {
            Refusal::Wrong(cause) => program::wrong(shared, cause),
            Refusal::Hindered(Hindrance::RateLimited(wait)) => failed(
                -5,
                json!({ "type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": wait.as_secs_f64().ceil() as u64 }),
            ),
            Refusal::Hindered(Hindrance::ServerError) => failed(-1, json!({ "type": "NETWORK_FAILURE" })),
            _ => failed(-1, json!({ "type": "UNREGISTERED_FAILURE" })),
        })
    }
}

fn recipient(params: &Value) -> Outcome<User> {
    let named = text(&params["recipient"][0]);
    found(USERS.into_iter().find(|user| named == uuid(*user) || named == SignalCli::user_id(*user)), "recipient")
}

fn place(params: &Value) -> Outcome<Place> {
    if params["groupId"] == SignalCli::GROUP { Ok(Place::Group) } else { recipient(params).map(Place::Direct) }
}

async fn route(shared: &Shared<SignalCli>, method: &str, params: &Value) -> Outcome<Value> {
    match method {
        "version" => Ok(json!({ "version": "0.13.0" })),
        "getUserStatus" => Ok(json!([{ "uuid": uuid(recipient(params)?), "isRegistered": true }])),
        "sendTyping" => place(params).map(|place| shared.change(|world| world.typing.insert(place))).map(|_| json!({})),
        "getAttachment" => {
            let file = found(shared.change(|world| world.files.get(text(&params["id"])).cloned()), "attachment")?;
            Ok(json!({ "data": BASE64_STANDARD.encode(file.bytes) }))
        }
        "send" => {
            let words = text(&params["message"]);
            let file = params["attachments"][0].as_str().map(|uri| found(data_uri(uri), "data URI")).transpose()?;
            require(file.is_some() || !words.is_empty(), "Sending empty message is not allowed")?;
            let mut source = found(styled(words, &params["textStyle"]), "range or style")?;
            if params["voiceNote"] == true {
                source = "voice".into();
            }
            let quoted =
                params["quoteTimestamp"].as_u64().map(|time| format!("{time}:{}", text(&params["quoteAuthor"])));
            let fill = |post: &mut Post| {
                post.show(&source, words, Vec::new());
                (post.shown.file, post.shown.reply_to) = (file, quoted);
            };
            let time = shared.show(place(params)?, "", fill).await?.parse::<u64>().ok();
            Ok(json!({ "timestamp": time, "results": [{ "type": "SUCCESS" }] }))
        }
        _ => Err(Refusal::Wrong(format!("unsupported method: {method}"))),
    }
}

fn data_uri(uri: &str) -> Option<SharedFile> {
    let (mime, rest) = uri.strip_prefix("data:")?.split_once(";filename=")?;
    let (name, bytes) = rest.split_once(";base64,")?;
    // signal-cli decodes the name as it would a form's field.
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| hex::decode(digits).is_ok());
    let url =
        reqwest::Url::parse(&format!("form:?name={name}")).ok().filter(|_| name.split('%').skip(1).all(is_escape))?;
    let (_, name) = url.query_pairs().next()?;
    Some(SharedFile { name: name.into(), mime: mime.into(), bytes: BASE64_STANDARD.decode(bytes).ok()? })
}

/// The text with a mark at both ends of each styled range.
fn styled(words: &str, styles: &Value) -> Option<String> {
    let (mut units, mut marks): (Vec<u16>, _) = (words.encode_utf16().collect(), Vec::new());
    for style in styles.as_array().into_iter().flatten() {
        let [start, length, name] = text(style).split(':').collect::<Vec<_>>()[..] else { return None };
        let known = [("BOLD", b'*'), ("ITALIC", b'_'), ("STRIKETHROUGH", b'~'), ("MONOSPACE", b'`')];
        let (start, mark) = (start.parse::<usize>().ok()?, known.into_iter().find(|it| it.0 == name)?.1);
        marks.extend([
            (start, mark),
            (Some(start + length.parse::<usize>().ok()?).filter(|end| *end <= units.len())?, mark),
        ]);
    }
    marks.sort_unstable();
    marks.into_iter().rev().for_each(|(at, mark)| units.insert(at, mark.into()));
    String::from_utf16(&units).ok()
}
