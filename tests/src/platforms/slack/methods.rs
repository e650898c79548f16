//! The Web API and the file server.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde_json::{Value, json};

use super::{APP_TOKEN, Api, BOT, BOT_TOKEN, BOT_USER, TEAM, announce, blocks, channel, new_post, notice_key, publish};
use crate::platforms::{
    Fault, Place, SharedFile,
    fake::{Call, Dialect, Hindrance, PLACES, Post, Shared, USERS, World, markup},
};

const SCOPES: &str =
    "chat:write,channels:read,channels:history,im:history,im:write,files:read,files:write,reactions:write,users:read";
const EMOJI: [(&str, &str); 5] =
    [("+1", "👍"), ("eyes", "👀"), ("tada", "🎉"), ("fire", "🔥"), ("white_check_mark", "✅")];
/// Slack may return fewer than were asked for.
const PAGE: usize = 15;

pub enum Refusal {
    /// The bot's mistake.
    Wrong(&'static str),
    /// Not the bot's fault, or something that it cannot know without trying.
    Excused(&'static str),
    MissingScope(&'static str),
    Wait(u64),
}

pub type Outcome<T = Value> = Result<T, Refusal>;

pub fn require(holds: bool, error: &'static str) -> Outcome<()> {
    holds.then_some(()).ok_or(Refusal::Wrong(error))
}

pub async fn answer(shared: &Shared<Api>, call: Call) -> Response {
    let Some(method) = call.path.strip_prefix("/api/") else { return shared.change(|world| transfer(world, &call)) };
    let outcome = shared.change(|world| authorize(world, method, &call).and_then(|()| perform(world, method, &call)));
    if outcome.is_ok() && matches!(method, "chat.postMessage" | "files.completeUploadExternal") {
        shared.swallow_if_due().await;
    }
    let body = match outcome {
        Ok(mut body) => {
            body["ok"] = true.into();
            body
        }
        Err(Refusal::Excused(error)) => json!({ "ok": false, "error": error }),
        Err(Refusal::MissingScope(scope)) => json!({ "ok": false, "error": "missing_scope", "needed": scope }),
        Err(Refusal::Wrong(error)) => {
            shared.change(|world| world.violations.push(format!("{method}: {error}")));
            json!({ "ok": false, "error": error })
        }
        Err(Refusal::Wait(seconds)) => {
            let body = Json(json!({ "ok": false, "error": "ratelimited" }));
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)], body).into_response();
        }
    };
    ([("x-oauth-scopes", SCOPES)], Json(body)).into_response()
}

fn transfer(world: &mut World<Api>, call: &Call) -> Response {
    let (area, id) = call.path.rsplit_once('/').unwrap_or_default();
    match (area, world.files.get_mut(id)) {
        ("/upload", Some(file)) if call.method == "POST" => {
            file.bytes.clone_from(&call.bytes);
            "OK".into_response()
        }
        (_, Some(_)) if call.header("authorization") != format!("Bearer {BOT_TOKEN}") => {
            Redirect::to(&format!("/?redir={}", call.path)).into_response()
        }
        ("/files-pri", Some(_)) => Redirect::to(&format!("/files-origin/{id}")).into_response(),
        ("/files-origin", Some(file)) => file.bytes.clone().into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

fn authorize(world: &World<Api>, method: &str, call: &Call) -> Outcome<()> {
    let token = call.header("authorization").strip_prefix("Bearer ").ok_or(Refusal::Wrong("not_authed"))?;
    match token {
        _ if world.has(Fault::Revoke) => Err(Refusal::Excused("token_revoked")),
        APP_TOKEN if world.has(Fault::MissingIntent) => Err(Refusal::MissingScope("connections:write")),
        APP_TOKEN | BOT_TOKEN => {
            require((token == APP_TOKEN) == (method == "apps.connections.open"), "not_allowed_token_type")
        }
        _ => Err(Refusal::Excused("invalid_auth")),
    }
}

fn perform(world: &mut World<Api>, method: &str, call: &Call) -> Outcome {
    let user = |key| {
        let user = USERS.into_iter().find(|&user| Api::user_id(user) == call.text(key));
        user.ok_or(Refusal::Excused("user_not_found"))
    };
    if let Some(error) = world.own.failing.get(method) {
        world.own.has_failed = true;
        return Err(Refusal::Excused(error));
    }
    Ok(match method {
        "conversations.info" => {
            require(call.text("channel") == Api::GROUP, "channel_not_found")?;
            json!({ "channel": { "id": Api::GROUP, "is_im": false, "is_mpim": world.own.is_group_dm } })
        }
        "auth.test" => json!({ "team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT }),
        "apps.connections.open" => {
            let ticket = format!("/link/?ticket={}", world.serial());
            world.own.sockets.tickets.push(ticket.clone());
            json!({ "url": format!("ws://{}{ticket}", world.address) })
        }
        "users.info" => {
            json!({ "user": { "real_name": format!("{:?}", user("user")?), "profile": { "display_name": "" } } })
        }
        "conversations.open" => json!({ "channel": { "id": channel(Place::Direct(user("users")?)) } }),
        "conversations.history" | "conversations.replies" => history(world, method, call)?,
        "chat.postMessage" => {
            let mut post = start(world, call, "channel")?;
            if call.json("blocks")[0]["type"] != "rich_text" && world.take(Fault::RejectFormatting) {
                return Err(Refusal::Excused("invalid_blocks"));
            }
            blocks::write(&mut post, call, false)?;
            let sent = json!({ "channel": call.text("channel"), "ts": post.shown.id });
            publish(world, post);
            sent
        }
        "chat.update" => {
            hinder(world, false)?;
            let post = target(world, call, "ts")?;
            if post.author.is_some() {
                return Err(Refusal::Excused("cant_update_message"));
            }
            blocks::write(post, call, true)?;
            post.shown.edits += 1;
            let (place, event) =
                (post.place, json!({ "type": "message", "subtype": "message_changed", "message": post.wire }));
            announce(world, place, event);
            json!({ "ts": call.text("ts") })
        }
        "chat.postEphemeral" => {
            user("user").and(place(call, "channel"))?;
            let text = call.text("text");
            require(!text.is_empty(), "no_text").and(blocks::no_pings(&text, false))?;
            let key = notice_key(&call.text("user"), &call.text("channel"), &call.text("thread_ts"));
            world.notices.insert(key, markup::slack(&text, true));
            json!({})
        }
        "reactions.add" => {
            let known = EMOJI.into_iter().find(|(name, _)| *name == call.text("name"));
            let (_, emoji) = known.ok_or(Refusal::Excused("invalid_name"))?;
            let reactions = &mut target(world, call, "timestamp")?.shown.reactions;
            if reactions.iter().any(|other| other == emoji) {
                return Err(Refusal::Excused("already_reacted"));
            }
            reactions.push(emoji.into());
            json!({})
        }
        "files.info" => {
            let id = call.text("file");
            let file = world.files.get(&id).ok_or(Refusal::Excused("file_not_found"))?;
            let ours = format!("http://{}/files-pri/{id}", world.address);
            let url = world.own.elsewhere.get(&id).unwrap_or(&ours);
            json!({ "file": { "id": id, "name": file.name, "mimetype": file.mime, "url_private": url } })
        }
        "files.getUploadURLExternal" => {
            let (id, name, length) = (format!("F{}", world.serial()), call.text("filename"), call.json("length"));
            let length = length.as_u64().filter(|&length| length > 0 && !name.is_empty());
            world.own.uploads.insert(id.clone(), length.ok_or(Refusal::Wrong("invalid_arguments"))? as usize);
            // Slack works the type out for itself.
            let types = [(".png", "image/png"), (".jpg", "image/jpeg"), (".txt", "text/plain")];
            let mime = types.iter().find(|(end, _)| name.ends_with(end)).map_or("application/octet-stream", |t| t.1);
            world.files.insert(id.clone(), SharedFile { name, mime: mime.into(), bytes: Vec::new() });
            json!({ "upload_url": format!("http://{}/upload/{id}", world.address), "file_id": id })
        }
        "files.completeUploadExternal" => {
            let mut post = start(world, call, "channel_id")?;
            let id = call.json("files")[0]["id"].as_str().unwrap_or_default().to_owned();
            let length = world.own.uploads.remove(&id);
            post.shown.file = world.files.get(&id).filter(|file| Some(file.bytes.len()) == length).cloned();
            require(post.shown.file.is_some(), "file_not_found")?;
            post.wire["subtype"] = "file_share".into();
            post.wire["files"] = json!([{ "id": id }]);
            publish(world, post);
            json!({ "files": [{ "id": id }] })
        }
        _ => return Err(Refusal::Wrong("unknown_method")),
    })
}

fn place(call: &Call, key: &str) -> Outcome<Place> {
    PLACES.into_iter().find(|&place| channel(place) == call.text(key)).ok_or(Refusal::Excused("channel_not_found"))
}

fn target<'a>(world: &'a mut World<Api>, call: &Call, key: &str) -> Outcome<&'a mut Post> {
    let post = world.post(&call.text(key)).filter(|post| channel(post.place) == call.text("channel"));
    post.ok_or(Refusal::Excused("message_not_found"))
}

fn hinder(world: &mut World<Api>, is_send: bool) -> Outcome<()> {
    Err(match world.hindrance(is_send) {
        None => return Ok(()),
        Some(Hindrance::RateLimited(wait)) => Refusal::Wait(wait.as_secs_f64().ceil() as u64),
        Some(Hindrance::ServerError) => Refusal::Excused("service_unavailable"),
        Some(Hindrance::Refused) => Refusal::Excused("is_archived"),
    })
}

/// A message of the bot that has no content yet.
fn start(world: &mut World<Api>, call: &Call, channel_key: &str) -> Outcome<Post> {
    hinder(world, true)?;
    let thread = Some(call.text("thread_ts")).filter(|ts| !ts.is_empty());
    require(thread.as_ref().is_none_or(|ts| ts.parse::<f64>().is_ok()), "invalid_thread_ts")?;
    Ok(new_post(world, place(call, channel_key)?, None, thread.as_deref()))
}

fn history(world: &World<Api>, method: &str, call: &Call) -> Outcome {
    let (id, root) = (channel(place(call, "channel")?), call.text("ts"));
    let all = world.posts.iter().filter(|post| channel(post.place) == id).map(|post| &post.wire);
    let all: Vec<_> = match method {
        "conversations.replies" => all.filter(|wire| wire["thread_ts"] == root || wire["ts"] == root).collect(),
        _ => all.filter(|wire| wire["thread_ts"].is_null()).rev().collect(),
    };
    let from = call.json("cursor").as_u64().unwrap_or(0) as usize;
    let to = all.len().min(from + PAGE.min(call.json("limit").as_u64().unwrap_or(100) as usize));
    let messages = all.get(from..to).ok_or(Refusal::Wrong("invalid_cursor"))?;
    let next = if to < all.len() { to.to_string() } else { String::new() };
    Ok(json!({ "messages": messages, "has_more": to < all.len(), "response_metadata": { "next_cursor": next } }))
}
