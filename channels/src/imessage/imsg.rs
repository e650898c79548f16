//! `imsg rpc`, as our child.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{fs, io::AsyncReadExt};

use super::{Reader, Row, SMS, service_of};
use crate::{
    Action, Adapter, Attachment, Capabilities, Channel, Chat, ChatKind, Client, ClientKind, ConfigError, Done, Error,
    ErrorKind, Event, File, Inbox, Setup, async_trait,
    plugin::{Failure, METHOD_NOT_FOUND, Request},
    program::{Grants, Program, at_home},
    web::{Fields, direct, downloaded, patiently, too_large},
    webhook::probe,
};

pub const ADAPTER: Adapter = Adapter {
    target: super::target,
    schema: openclaw_schema::of::<Config>,
    ..Adapter::new("imessage", build, super::sender_id)
};

const DATABASE: &str = "~/Library/Messages/chat.db";
const ATTACHMENTS: &str = "~/Library/Messages/Attachments";
/// Where imsg copies a file for Messages to send.
const STAGING: &str = "~/Library/Messages/Attachments/imsg";
const INVALID_PARAMS: i64 = -32602;
const OUTCOME_UNKNOWN: i64 = -32001;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    cli_path: Option<PathBuf>,
    db_path: Option<PathBuf>,
    include_attachments: bool,
    attachment_roots: Option<Vec<PathBuf>>,
    mention_names: Option<Vec<String>>,
    sandbox: Grants,
}

struct Imsg {
    program: Program,
    reader: Reader,
    /// A cursor is `ROW@DATABASE`, since a row means nothing in another.
    database: String,
    /// Empty if files are not taken.
    attachment_roots: Vec<PathBuf>,
    outgoing: PathBuf,
    ping: Duration,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let database = config.db_path.map(|path| at_home(&path));
    let file = database.clone().unwrap_or_else(|| at_home(DATABASE.as_ref()));
    let Some(folder) = file.parent().filter(|folder| folder.is_absolute()) else {
        return Err(ConfigError::new("dbPath", "expected a path that starts with / or ~/"));
    };
    let named = database.iter().flat_map(|path| ["--db".into(), path.to_string_lossy().into()]);
    let outgoing = setup.state_dir.join("outgoing");
    let client = Client {
        name: "imsg",
        kind: ClientKind::Messages,
        args: ["rpc".into()].into_iter().chain(named).collect(),
        // The whole folder, as the files of SQLite's log come and go.
        read: vec![folder.into(), at_home(ATTACHMENTS.as_ref())],
        write: cfg!(target_os = "macos").then(|| at_home(STAGING.as_ref())).into_iter().collect(),
        shown: vec![outgoing.clone()],
        // Foundation finds the database and the attachments from here.
        env: [("CFFIXED_USER_HOME".into(), at_home("~".as_ref()).to_string_lossy().into())].into(),
        ..Client::default()
    };
    let roots = config.attachment_roots.unwrap_or_else(|| vec![ATTACHMENTS.into()]);
    Ok(Arc::new(Imsg {
        program: Program::new(client, config.cli_path, config.sandbox),
        reader: Reader::new(config.mention_names),
        database: database.unwrap_or_default().to_string_lossy().into(),
        attachment_roots: roots.iter().filter(|_| config.include_attachments).map(|root| at_home(root)).collect(),
        outgoing,
        ping: setup.ping(),
    }))
}

#[async_trait]
impl Channel for Imsg {
    fn capabilities(&self) -> Capabilities {
        super::capabilities()
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        // What a crash left behind.
        let _ = fs::remove_dir_all(&self.outgoing).await;
        let (inbox, mut watched) = (&*inbox, json!({ "attachments": true }));
        if let Some((row, database)) = cursor.as_deref().and_then(|cursor| cursor.split_once('@'))
            && database == self.database
        {
            watched["since_rowid"] = json!(row.parse::<i64>().ok());
        }
        let watch = async {
            if let Err(error) = patiently(self.call("watch.subscribe", watched)).await {
                return error.repeatable();
            }
            probe(inbox, self.ping, || async { self.call("chats.list", json!({ "limit": 1 })).await.map(drop) }).await
        };
        let error = self.program.run(inbox, watch, |notification| self.hear(notification, inbox)).await;
        let cause = error.message.to_lowercase();
        if ["authorization denied", "permission", "full disk access"].iter().any(|words| cause.contains(words)) {
            let fix = "give openclaw-supervisor Full Disk Access in System Settings";
            return Error::new(ErrorKind::MissingIntent, format_args!("{error}; {fix}"));
        }
        error
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(outgoing) => self.send(&outgoing.chat, json!({ "text": outgoing.text.plain })).await,
            Action::Upload { chat, file, .. } => self.upload(&chat, file).await,
            Action::Download { attachment, limit } => {
                let bytes = self.read(Path::new(&attachment.handle), limit).await.map_err(Error::permanent)?;
                Ok(downloaded(attachment, bytes))
            }
            Action::OpenDirect { user } => Ok(direct(user)),
            _ => Err(Error::permanent("iMessage cannot do that")),
        }
    }
}

impl Imsg {
    async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.program.call(method, params).await?.map_err(|Failure { code, message, data }| {
            let kind = match code {
                INVALID_PARAMS | METHOD_NOT_FOUND => ErrorKind::Permanent,
                OUTCOME_UNKNOWN => ErrorKind::Unconfirmed,
                _ => ErrorKind::Passing,
            };
            Error::new(kind, format_args!("imsg: {message} {}", data.text()))
        })
    }

    async fn hear(&self, Request { method, params, .. }: Request, inbox: &dyn Inbox) -> Result<(), Error> {
        // Both end the subscription, and a new one goes on from the cursor.
        if method == "error" || method == "watch.overflow" {
            let cause = params["error"]["message"].text();
            return Err(Error::passing(format_args!("imsg stopped watching ({method}) {cause}")));
        }
        let Some(row) = params["message"]["id"].as_i64().filter(|_| method == "message") else { return Ok(()) };
        let cursor = format!("{row}@{}", self.database);
        match self.event(&params["message"]) {
            Some(event) => inbox.deliver(event, Some(cursor)).await.map(drop),
            None => inbox.advance(cursor).await,
        }
    }

    fn event(&self, message: &Value) -> Option<Event> {
        if message["is_reaction"] == true {
            return None;
        }
        let file = |file: &Value| Attachment {
            handle: file["original_path"].text().into(),
            name: file["transfer_name"].text().into(),
            mime: file["mime_type"].filled(),
            size: file["total_bytes"].as_u64(),
        };
        let files = message["attachments"].items().iter().filter(|_| !self.attachment_roots.is_empty());
        let chat = message["chat_guid"].text();
        self.reader.event(Row {
            guid: message["guid"].text(),
            is_from_me: message["is_from_me"] == true,
            sender: message["sender"].text(),
            recipient: message["destination_caller_id"].text(),
            services: [message["service"].text(), service_of(chat)],
            group: (message["is_group"] == true || chat.contains(";+;")).then(|| message["chat_id"].to_string()),
            text: message["text"].text(),
            answers: message["thread_originator_guid"].filled(),
            answered_text: message["reply_to_text"].text(),
            attachments: files.map(file).collect(),
            sent_at: message["created_at"].time(),
        })
    }

    async fn send(&self, chat: &Chat, mut params: Value) -> Result<Done, Error> {
        if chat.kind == ChatKind::Direct {
            let (service, to) = chat.id.strip_prefix(SMS).map_or(("imessage", &*chat.id), |number| ("sms", number));
            (params["service"], params["to"]) = (service.into(), to.into());
        } else if let Ok(row) = chat.id.strip_prefix("chat_id:").unwrap_or(&chat.id).parse::<i64>() {
            params["chat_id"] = row.into();
        } else {
            params["chat_guid"] = chat.id.strip_prefix("chat_guid:").unwrap_or(&chat.id).into();
        }
        Ok(self.reader.sent(self.call("send", params).await?["guid"].filled()))
    }

    /// imsg takes a path, and copies the file to where Messages can read it.
    async fn upload(&self, chat: &Chat, file: File) -> Result<Done, Error> {
        let folder = self.outgoing.join(uuid::Uuid::new_v4().to_string());
        let path = folder.join(Path::new(&file.name).file_name().unwrap_or("file".as_ref()));
        let sent = async {
            fs::create_dir_all(&folder).await.map_err(Error::passing)?;
            fs::write(&path, file.bytes).await.map_err(Error::permanent)?;
            self.send(chat, json!({ "file": path.to_string_lossy() })).await
        };
        let sent = sent.await;
        let _ = fs::remove_dir_all(folder).await;
        sent
    }

    async fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let (path, mut is_inside) = (fs::canonicalize(at_home(path)).await?, false);
        for root in &self.attachment_roots {
            is_inside |= fs::canonicalize(root).await.is_ok_and(|root| path.starts_with(root));
        }
        // imsg can write there, and so put a link in the place of what was checked.
        is_inside &= !fs::canonicalize(at_home(STAGING.as_ref())).await.is_ok_and(|staging| path.starts_with(staging));
        if !is_inside || !fs::metadata(&path).await?.is_file() {
            return Err(io::Error::other("it is not a file under attachmentRoots"));
        }
        let mut bytes = Vec::new();
        fs::File::open(path).await?.take(limit.saturating_add(1)).read_to_end(&mut bytes).await?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::other(too_large(limit)));
        }
        Ok(bytes)
    }
}
