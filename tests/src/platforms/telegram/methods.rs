//! The methods that send and change things.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{BotApi, TOKEN, TOPIC, chat, new_post, person, updates};
use crate::platforms::{
    Fault, Place,
    fake::{Call, Hindrance, PLACES, Post, Shared, World, markup},
};

const REACTIONS: &str = "👍 👎 ❤ 🔥 🥰 👏 😁 🤔 🤯 😱 🤬 😢 🎉 🤩 🤮 💩 🙏 👌 🕊 🤡 🥱 🥴 😍 🐳 ❤‍🔥 🌚 🌭 💯 🤣 ⚡ 🍌 🏆 💔 🤨 😐 🍓 🍾 💋 🖕 \
    😈 😴 😭 🤓 👻 👨‍💻 👀 🎃 🙈 😇 😨 🤝 ✍ 🤗 🫡 🎅 🎄 ☃ 💅 🤪 🗿 🆒 💘 🙉 🦄 😘 💊 🙊 😎 👾 🤷‍♂ 🤷 🤷‍♀ 😡";
const QUERY_LIFE: Duration = Duration::from_secs(15);

pub enum Refusal {
    /// The bot's mistake.
    Wrong(String),
    /// Not the bot's fault, or something that it cannot know without trying.
    Excused(u16, String),
    Wait(u64),
}

pub type Outcome<T = Value> = Result<T, Refusal>;

pub fn require(holds: bool, description: &str) -> Outcome<()> {
    holds.then_some(()).ok_or_else(|| wrong(description))
}

fn wrong(description: &str) -> Refusal {
    Refusal::Wrong(description.into())
}

fn excused(description: &str) -> Refusal {
    Refusal::Excused(400, format!("Bad Request: {description}"))
}

pub async fn answer(shared: &Shared<BotApi>, call: Call) -> Response {
    if let Some(id) = call.path.strip_prefix(&format!("/file/bot{TOKEN}/documents/")) {
        let bytes = shared.change(|world| Some(world.files.get(id)?.bytes.clone()));
        return bytes.ok_or(StatusCode::NOT_FOUND).into_response();
    }
    let method = call.path.strip_prefix(&format!("/bot{TOKEN}/"));
    let outcome = match method.filter(|_| !shared.change(|world| world.has(Fault::Revoke))) {
        None => Err(Refusal::Excused(401, "Unauthorized".into())),
        Some("getUpdates") => updates::poll(shared, &call).await,
        Some("setWebhook") => updates::set_webhook(shared, &call),
        Some(method) => shared.change(|world| perform(world, method, &call)),
    };
    if outcome.is_ok()
        && matches!(method, Some("sendMessage" | "sendPhoto" | "sendVoice" | "sendVideo" | "sendDocument"))
    {
        shared.swallow_if_due().await;
    }
    let (code, mut body) = match outcome {
        Ok(result) => return Json(json!({ "ok": true, "result": result })).into_response(),
        Err(Refusal::Excused(code, description)) => (code, json!({ "description": description })),
        Err(Refusal::Wait(seconds)) => {
            let description = format!("Too Many Requests: retry after {seconds}");
            (429, json!({ "description": description, "parameters": { "retry_after": seconds } }))
        }
        Err(Refusal::Wrong(description)) => {
            shared.change(|world| world.violations.push(format!("{}: {description}", method.unwrap_or_default())));
            (400, json!({ "description": format!("Bad Request: {description}") }))
        }
    };
    body["ok"] = false.into();
    body["error_code"] = code.into();
    (StatusCode::from_u16(code).expect("a status"), Json(body)).into_response()
}

fn perform(world: &mut World<BotApi>, method: &str, call: &Call) -> Outcome {
    match method {
        "getMe" => {
            world.connect();
            return Ok(person(None));
        }
        "getWebhookInfo" => return Ok(updates::webhook_info(&world.own)),
        "sendMessage" | "sendPhoto" | "sendVoice" | "sendVideo" | "sendDocument" => return send(world, method, call),
        "editMessageText" => return edit(world, call),
        "getFile" => {
            let id = call.text("file_id");
            let size = world.files.get(&id).ok_or_else(|| wrong("invalid file_id"))?.bytes.len();
            let file = json!({ "file_id": id, "file_size": size, "file_path": format!("documents/{id}") });
            return if size > 20 << 20 { Err(excused("file is too big")) } else { Ok(file) };
        }
        "deleteWebhook" => world.own.webhook = None,
        "sendChatAction" => {
            require(call.text("action") == "typing", "wrong parameter action in request")?;
            world.typing.insert(place(call)?);
        }
        "setMessageReaction" => {
            let emoji = call.json("reaction")[0]["emoji"].as_str().unwrap_or_default().to_owned();
            if !REACTIONS.split(' ').any(|allowed| allowed == emoji) {
                return Err(excused("REACTION_INVALID"));
            }
            target(world, call, "message to react not found")?.shown.reactions = vec![emoji];
        }
        "answerCallbackQuery" => {
            let (id, text) = (call.text("callback_query_id"), call.text("text"));
            let too_old = "query is too old and response timeout expired or query ID is invalid";
            // A press that was handed over twice is answered twice.
            let handed = world.own.queries.remove(&id).ok_or_else(|| excused(too_old))?;
            require(handed.is_some_and(|at| at.elapsed() < QUERY_LIFE), too_old)?;
            require(text.chars().count() <= 200, "MESSAGE_TOO_LONG")?;
            world.notices.insert(id, text);
        }
        "setMyCommands" => world.own.commands = commands(&call.json("commands"))?,
        _ => return Err(wrong("method not found")),
    }
    Ok(true.into())
}

fn commands(menu: &Value) -> Outcome<Vec<String>> {
    let menu = menu.as_array().filter(|menu| menu.len() <= 100).ok_or_else(|| wrong("BOT_COMMANDS_TOO_MUCH"))?;
    let name = |entry: &Value| {
        let [name, description] = ["command", "description"].map(|key| entry[key].as_str().unwrap_or_default());
        let plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
        require(plain && (1..=32).contains(&name.len()), "BOT_COMMAND_INVALID")?;
        require((1..=256).contains(&description.chars().count()), "BOT_COMMAND_DESCRIPTION_INVALID")?;
        Ok(name.to_owned())
    };
    menu.iter().map(name).collect()
}

fn place(call: &Call) -> Outcome<Place> {
    let place = PLACES.into_iter().find(|&place| chat(place)["id"] == call.json("chat_id"));
    match (place.ok_or_else(|| excused("chat not found"))?, &*call.text("message_thread_id")) {
        (place, "") => Ok(place),
        (Place::Group, topic) if topic == TOPIC.to_string() => Ok(Place::Thread),
        _ => Err(wrong("message thread not found")),
    }
}

fn target<'a>(world: &'a mut World<BotApi>, call: &Call, missing: &str) -> Outcome<&'a mut Post> {
    let post = world.post(&call.text("message_id")).filter(|post| post.wire["chat"]["id"] == call.json("chat_id"));
    post.ok_or_else(|| excused(missing))
}

fn hinder(world: &mut World<BotApi>, is_send: bool) -> Outcome<()> {
    Err(match world.hindrance(is_send) {
        None => return Ok(()),
        Some(Hindrance::RateLimited(wait)) => Refusal::Wait(wait.as_secs_f64().ceil() as u64),
        Some(Hindrance::ServerError) => Refusal::Excused(502, "Bad Gateway".into()),
        Some(Hindrance::Refused) => Refusal::Excused(403, "Forbidden: bot was blocked by the user".into()),
    })
}

fn send(world: &mut World<BotApi>, method: &str, call: &Call) -> Outcome {
    hinder(world, true)?;
    let reply = call.json("reply_parameters");
    let reply_to = reply["message_id"].as_i64().map(|id| id.to_string());
    let mut post = new_post(world, place(call)?, None, reply_to.as_deref());
    let may_go = post.shown.reply_to == reply_to || reply["allow_sending_without_reply"] == true;
    require(may_go, "message to be replied not found")?;
    if method == "sendMessage" {
        if call.text("parse_mode") == "HTML" && world.take(Fault::RejectFormatting) {
            return Err(excused("can't parse entities: Unexpected end tag at byte offset 0"));
        }
        write(&mut post, call)?;
    } else {
        let field = method["send".len()..].to_lowercase();
        let file = call.file.clone().filter(|(name, _)| *name == field);
        let (_, file) = file.ok_or_else(|| wrong("there is no file in the request"))?;
        require(!file.bytes.is_empty(), "file must be non-empty")?;
        require(file.bytes.len() <= if field == "photo" { 10 << 20 } else { 50 << 20 }, "file is too big")?;
        if field == "photo" && ![&b"\x89PNG"[..], b"\xff\xd8"].iter().any(|magic| file.bytes.starts_with(magic)) {
            return Err(excused("IMAGE_PROCESS_FAILED"));
        }
        require(field != "voice" || file.bytes.get(28..36) == Some(b"OpusHead"), "a voice note that is not Ogg Opus")?;
        post.shown.source = field;
        post.shown.file = Some(file);
    }
    let wire = post.wire.clone();
    world.posts.push(post);
    Ok(wire)
}

fn edit(world: &mut World<BotApi>, call: &Call) -> Outcome {
    hinder(world, false)?;
    let post = target(world, call, "message to edit not found")?;
    if post.author.is_some() {
        return Err(excused("message can't be edited"));
    }
    let before = post.shown.clone();
    write(post, call)?;
    if post.shown == before {
        return Err(excused("message is not modified: specified new message content and reply markup are the same"));
    }
    post.shown.edits += 1;
    Ok(post.wire.clone())
}

fn write(post: &mut Post, call: &Call) -> Outcome<()> {
    let source = call.text("text");
    let text = match &*call.text("parse_mode") {
        "" => source.clone(),
        "HTML" => markup::telegram(&source).map_err(|cause| wrong(&format!("can't parse entities: {cause}")))?,
        _ => return Err(wrong("unsupported parse_mode")),
    };
    require(!text.trim().is_empty(), "message text is empty")?;
    require(text.encode_utf16().count() <= 4096, "message is too long")?;
    let keyboard = call.json("reply_markup");
    let rows = keyboard["inline_keyboard"].as_array().into_iter().flatten();
    let button = |button: &Value| {
        let [label, data] = ["text", "callback_data"].map(|key| button[key].as_str().unwrap_or_default().to_owned());
        require(!label.is_empty(), "can't parse inline keyboard button")?;
        require((1..=64).contains(&data.len()), "BUTTON_DATA_INVALID")?;
        Ok((label, data))
    };
    let buttons = rows.filter_map(Value::as_array).flatten().map(button).collect::<Outcome<_>>()?;
    post.show(&source, text.trim(), buttons);
    post.wire["text"] = text.trim().into();
    Ok(())
}
