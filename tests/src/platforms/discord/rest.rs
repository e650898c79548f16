//! The REST API.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{APPLICATION, Api, GUILD, TOKEN, channel, new_post, person, publish, roles};
use crate::platforms::{
    Fault, Place,
    fake::{Call, Dialect, Hindrance, PLACES, Post, Shared, USERS, World, markup},
};

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// Discord's is five messages in five seconds. Clients must follow the headers, so a shorter one tests as much.
const BUCKET: (u32, Duration) = (5, Duration::from_secs(1));

enum Refusal {
    /// The bot's mistake, with the status and Discord's code.
    Wrong(u16, u32, String),
    /// Not the bot's fault, or something that it cannot know without trying.
    Excused(u16, u32, &'static str),
    Wait(Duration),
}

type Outcome<T = Value> = Result<T, Refusal>;

fn require(holds: bool, field: &str) -> Outcome<()> {
    holds.then_some(()).ok_or_else(|| Refusal::Wrong(400, 50035, format!("Invalid Form Body: {field}")))
}

fn length(text: &Value) -> usize {
    text.as_str().unwrap_or_default().encode_utf16().count()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub async fn answer(shared: &Shared<Api>, call: Call) -> Response {
    if let Some(id) = call.path.strip_prefix("/attachments/") {
        return shared.change(|world| {
            if !call.header("authorization").is_empty() {
                world.violations.push("the token was sent to the file server".into());
            }
            let file = world.files.get(id).filter(|_| call.text("hm") == "signed");
            file.map(|file| file.bytes.clone()).ok_or(StatusCode::NOT_FOUND).into_response()
        });
    }
    let is_send = call.method == "POST" && call.path.ends_with("/messages");
    let (outcome, bucket) = shared.change(|world| {
        let outcome = route(world, &call);
        let place = call.path.split('/').nth(4).and_then(|id| place(id).ok()).filter(|_| is_send);
        (outcome, place.and_then(|place| world.own.buckets.get(&place).copied()))
    });
    if is_send && outcome.is_ok() {
        shared.swallow_if_due().await;
    }
    let (status, body) = match outcome {
        Ok(Value::Null) => return StatusCode::NO_CONTENT.into_response(),
        Ok(body) => (200, body),
        Err(Refusal::Excused(status, code, message)) => (status, json!({ "message": message, "code": code })),
        Err(Refusal::Wait(wait)) => (
            429,
            json!({ "message": "You are being rate limited.", "retry_after": wait.as_secs_f64(), "global": false }),
        ),
        Err(Refusal::Wrong(status, code, message)) => {
            shared.change(|world| world.violations.push(format!("{} {}: {message}", call.method, call.path)));
            (status, json!({ "message": message, "code": code }))
        }
    };
    let headers = bucket.map(|(filled, used)| {
        let reset = BUCKET.1.saturating_sub(filled.elapsed()).as_secs_f64() + 0.001;
        [("x-ratelimit-remaining", (BUCKET.0 - used).to_string()), ("x-ratelimit-reset-after", format!("{reset:.3}"))]
    });
    (StatusCode::from_u16(status).expect("a status"), headers, Json(body)).into_response()
}

fn route(world: &mut World<Api>, call: &Call) -> Outcome {
    if !call.header("user-agent").starts_with("DiscordBot (") {
        return Err(Refusal::Wrong(403, 40333, "Cloudflare is blocking your request".into()));
    }
    if call.method != "GET" && call.header("content-length").is_empty() {
        return Err(Refusal::Wrong(411, 0, "Length Required".into()));
    }
    if call.header("authorization") != format!("Bot {TOKEN}") || world.has(Fault::Revoke) {
        return Err(Refusal::Excused(401, 0, "401: Unauthorized"));
    }
    let path: Vec<_> = call.path.strip_prefix("/api/v10/").unwrap_or_default().split('/').collect();
    let body = &call.arguments;
    Ok(match (call.method.as_str(), &path[..]) {
        ("GET", ["users", "@me"]) => person(None),
        ("GET", ["applications", "@me"]) => json!({ "id": APPLICATION }),
        ("GET", ["gateway", "bot"]) => {
            let limit = json!({ "total": 1000, "remaining": 1000 - world.own.logins, "max_concurrency": 1 });
            json!({ "url": format!("ws://{}", world.address), "shards": 1, "session_start_limit": limit })
        }
        ("GET", ["guilds", _, "roles"] | ["channels", _]) if world.own.look_ups_fail.is_some() => {
            return Err(Refusal::Excused(world.own.look_ups_fail.unwrap_or_default(), 0, "No"));
        }
        ("GET", ["guilds", GUILD, "roles"]) => roles(),
        ("GET", ["channels", id]) => channel(place(id)?),
        ("GET", ["channels", id, "messages"]) => {
            let (place, before) = (place(id)?, call.text("before"));
            let limit = call.json("limit").as_u64().unwrap_or(50);
            require((1..=100).contains(&limit), "limit")?;
            let earlier = |post: &&Post| post.place == place && (before.is_empty() || post.shown.id < before);
            world.posts.iter().rev().filter(earlier).take(limit as usize).map(|post| post.wire.clone()).collect()
        }
        ("POST", ["users", "@me", "channels"]) => {
            let user = USERS.into_iter().find(|&user| body["recipient_id"] == Api::user_id(user));
            channel(Place::Direct(user.ok_or(Refusal::Excused(400, 50033, "Invalid Recipient(s)"))?))
        }
        ("POST", ["channels", id, "messages"]) => send(world, place(id)?, call)?,
        ("PATCH", ["channels", id, "messages", message]) => {
            hinder(world, false)?;
            let post = target(world, id, message)?;
            if post.author.is_some() {
                return Err(Refusal::Excused(403, 50005, "Cannot edit a message authored by another user"));
            }
            write(post, body)?;
            post.shown.edits += 1;
            post.wire.clone()
        }
        ("POST", ["channels", id, "typing"]) => {
            world.typing.insert(place(id)?);
            Value::Null
        }
        ("PUT", ["channels", id, "messages", message, "reactions", emoji, "@me"]) => {
            let bytes: Option<Vec<u8>> = emoji.split('%').skip(1).map(|hex| u8::from_str_radix(hex, 16).ok()).collect();
            let emoji = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|emoji| !emoji.is_ascii());
            let emoji = emoji.ok_or(Refusal::Excused(400, 10014, "Unknown Emoji"))?;
            let reactions = &mut target(world, id, message)?.shown.reactions;
            reactions.retain(|other| *other != emoji);
            reactions.push(emoji);
            Value::Null
        }
        ("PUT", ["applications", APPLICATION, "commands"]) => {
            world.own.commands = list(body).iter().map(command).collect::<Outcome<_>>()?;
            body.clone()
        }
        ("POST", ["interactions", id, token, "callback"]) => respond(world, id, token, body)?,
        ("POST", ["webhooks", APPLICATION, token]) => {
            if !world.own.interactions.get(*token).is_some_and(|interaction| interaction.answered) {
                return Err(Refusal::Wrong(404, 10015, "Unknown Webhook".into()));
            }
            notify(world, token, body)?
        }
        _ => return Err(Refusal::Wrong(404, 0, "404: Not Found".into())),
    })
}

fn place(id: &str) -> Outcome<Place> {
    PLACES.into_iter().find(|&place| channel(place)["id"] == id).ok_or(Refusal::Excused(404, 10003, "Unknown Channel"))
}

fn target<'a>(world: &'a mut World<Api>, channel: &str, message: &str) -> Outcome<&'a mut Post> {
    let place = place(channel)?;
    world.post(message).filter(|post| post.place == place).ok_or(Refusal::Excused(404, 10008, "Unknown Message"))
}

fn hinder(world: &mut World<Api>, is_send: bool) -> Outcome<()> {
    Err(match world.hindrance(is_send) {
        None => return Ok(()),
        Some(Hindrance::RateLimited(wait)) => Refusal::Wait(wait),
        Some(Hindrance::ServerError) => Refusal::Excused(500, 0, "500: Internal Server Error"),
        Some(Hindrance::Refused) => Refusal::Excused(403, 50007, "Cannot send messages to this user"),
    })
}

fn draw_from_bucket(api: &mut Api, place: Place) -> Outcome<()> {
    api.buckets.retain(|_, (filled, _)| filled.elapsed() < BUCKET.1);
    let (filled, used) = api.buckets.entry(place).or_insert((Instant::now(), 0));
    if *used == BUCKET.0 {
        api.overflows += 1;
        return Err(Refusal::Wait(BUCKET.1.saturating_sub(filled.elapsed())));
    }
    *used += 1;
    Ok(())
}

fn send(world: &mut World<Api>, place: Place, call: &Call) -> Outcome {
    hinder(world, true)?;
    draw_from_bucket(&mut world.own, place)?;
    let body = if call.file.is_some() { call.json("payload_json") } else { call.arguments.clone() };
    let nonce = body["nonce"].as_str().unwrap_or_default();
    require(nonce.len() <= 25, "nonce")?;
    if let Some(id) = world.own.nonces.get(nonce).cloned().filter(|_| body["enforce_nonce"] == true) {
        return Ok(world.post(&id).expect("a message that was made").wire.clone());
    }
    let reference = &body["message_reference"];
    let mut post = new_post(world, place, None, reference["message_id"].as_str());
    let may_go = reference.is_null() || post.shown.reply_to.is_some() || reference["fail_if_not_exists"] == false;
    require(may_go, "message_reference")?;
    let is_voice = body["flags"].as_u64().unwrap_or(0) & 1 << 13 != 0;
    if let Some((field, file)) = call.file.clone() {
        require(field == "files[0]" && body["attachments"][0]["id"] == 0, "attachments")?;
        if file.bytes.len() > 10 << 20 {
            return Err(Refusal::Excused(413, 40005, "Request entity too large"));
        }
        if is_voice {
            let described = &body["attachments"][0];
            let is_described = described["duration_secs"].as_f64() > Some(0.0) && described["waveform"].is_string();
            require(is_described && body["content"].is_null() && file.mime.starts_with("audio/"), "a voice message")?;
        }
        post.shown.file = Some(file);
    }
    write(&mut post, &body)?;
    if is_voice {
        post.shown.source = "voice".into();
    }
    if !nonce.is_empty() {
        world.own.nonces.insert(nonce.into(), post.shown.id.clone());
    }
    let wire = post.wire.clone();
    publish(world, post);
    Ok(wire)
}

/// A field that the body leaves out stays as it was.
fn write(post: &mut Post, body: &Value) -> Outcome<()> {
    let mut wire = post.wire.clone();
    for field in ["content", "embeds", "components", "flags"].into_iter().filter(|field| body.get(field).is_some()) {
        wire[field] = body[field].clone();
    }
    let embed = &wire["embeds"][0]["description"];
    require(length(&wire["content"]) <= 2000, "content")?;
    require(length(embed) <= 4096, "embeds")?;
    let embed = embed.as_str().filter(|_| wire["flags"].as_u64().unwrap_or(0) & 1 << 2 == 0);
    let source = [wire["content"].as_str(), embed].map(Option::unwrap_or_default).concat();
    if source.trim().is_empty() && post.shown.file.is_none() {
        return Err(Refusal::Wrong(400, 50006, "Cannot send an empty message".into()));
    }
    let parsed = &body["allowed_mentions"]["parse"];
    let may_ping = body["allowed_mentions"].is_null() || list(parsed).iter().any(|kind| kind != "users");
    require(!may_ping || !["@everyone", "@here", "<@&"].iter().any(|crowd| source.contains(crowd)), "a mass ping")?;
    post.show(&source, markup::discord(&source).trim(), buttons(list(&wire["components"]))?);
    post.wire = wire;
    Ok(())
}

fn buttons(rows: &[Value]) -> Outcome<Vec<(String, String)>> {
    let is_row = |row: &Value| row["type"] == 1 && (1..=5).contains(&list(&row["components"]).len());
    require(rows.len() <= 5 && rows.iter().all(is_row), "components")?;
    let mut seen = HashSet::new();
    let button = |button: &Value| {
        require(button["type"] == 2 && matches!(button["style"].as_u64(), Some(1..=4)), "style")?;
        require((1..=80).contains(&length(&button["label"])), "label")?;
        require((1..=100).contains(&length(&button["custom_id"])), "custom_id")?;
        let [label, data] = ["label", "custom_id"].map(|key| button[key].as_str().unwrap_or_default().to_owned());
        require(seen.insert(data.clone()), "a repeated custom_id")?;
        Ok((label, data))
    };
    rows.iter().flat_map(|row| list(&row["components"])).map(button).collect()
}

fn command(command: &Value) -> Outcome<String> {
    for named in list(&command["options"]).iter().chain([command]) {
        let name = named["name"].as_str().unwrap_or_default();
        let plain = name.chars().all(|c| c.is_lowercase() || c.is_numeric() || "-_".contains(c));
        require(plain && (1..=32).contains(&name.len()), "name")?;
        require((1..=100).contains(&length(&named["description"])), "description")?;
    }
    Ok(command["name"].as_str().unwrap_or_default().into())
}

fn respond(world: &mut World<Api>, id: &str, token: &str, body: &Value) -> Outcome {
    let unknown = || Refusal::Wrong(404, 10062, "Unknown interaction".into());
    let interaction = world.own.interactions.get_mut(token).filter(|known| known.id == id).ok_or_else(unknown)?;
    if interaction.answered {
        return Err(Refusal::Excused(400, 40060, "Interaction has already been acknowledged."));
    }
    if interaction.made.elapsed() > ANSWER_WITHIN {
        return Err(unknown());
    }
    require(body["type"] == 4 || body["type"] == 6 && interaction.is_press, "type")?;
    interaction.answered = true;
    if body["type"] == 4 {
        notify(world, token, &body["data"])?;
    }
    Ok(Value::Null)
}

fn notify(world: &mut World<Api>, token: &str, message: &Value) -> Outcome {
    require((1..=2000).contains(&length(&message["content"])), "content")?;
    require(message["flags"] == 64, "a notice that everyone can see")?;
    world.notices.insert(token.into(), markup::discord(message["content"].as_str().unwrap_or_default()));
    Ok(message.clone())
}
