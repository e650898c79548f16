//! Each search provider under a path of its own. A wrong method, key, field or value is refused, as it would be there.

use axum::extract::{Form, Json, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Router, http::header::RETRY_AFTER};
use serde_json::{Map, Value, json};

use crate::site::Site;

pub const KEY: &str = "dummy-search-key-0123";
pub const ROUTER_KEY: &str = "sk-or-dummy-0123";
pub const URL: &str = "https://tides.example/a?b=1&c=2";

type Fields = Map<String, Value>;
/// A field, and what it may hold. The first is required.
type Rule = (&'static str, fn(&Value) -> bool);

fn words(value: &Value) -> bool {
    value.as_str().is_some_and(|text| (1..=400).contains(&text.chars().count()))
}

fn count(value: &Value) -> bool {
    value.as_u64().is_some_and(|count| (1..=20).contains(&count))
}

fn country(value: &Value) -> bool {
    value.as_str().is_some_and(|code| code.len() == 2 && code.bytes().all(|letter| letter.is_ascii_uppercase()))
}

fn among(value: &Value, choices: &str) -> bool {
    choices.split(' ').any(|choice| value == choice)
}

fn period(value: &Value) -> bool {
    among(value, "day week month year")
}

/// Answers with `reply`, which is given the request's fields as text, to put in its snippet.
fn answer<T: IntoResponse>(
    key: Option<(&HeaderMap, &str)>,
    fields: &Fields,
    rules: &[Rule],
    reply: impl Fn(String) -> T,
) -> Response {
    if let Some((headers, name)) = key {
        let expected = if name == "authorization" { format!("Bearer {KEY}") } else { KEY.to_owned() };
        if headers.get(name).is_none_or(|given| *given != expected) {
            return (StatusCode::UNAUTHORIZED, format!("bad key {:?}", headers.get(name))).into_response();
        }
    }
    let is_valid = |(name, value): (&String, &Value)| rules.iter().any(|(known, fits)| known == name && fits(value));
    match fields.contains_key(rules[0].0) && fields.iter().all(is_valid) {
        true => reply(json!(fields).to_string()).into_response(),
        false => (StatusCode::UNPROCESSABLE_ENTITY, format!("bad fields {fields:?}")).into_response(),
    }
}

/// More than were asked for, as SearXNG gives.
fn hits(snippet: (&str, String), date: &str) -> Value {
    json!(vec![json!({"title": "Tides", "url": URL, snippet.0: snippet.1, date: "2031-02-03"}); 7])
}

async fn brave(headers: HeaderMap, Query(fields): Query<Fields>) -> Response {
    let rules: [Rule; 5] = [
        ("q", words),
        ("count", |it| count(&it.as_str().unwrap().parse().unwrap_or_default())),
        ("country", |it| among(it, "DE US ALL")),
        ("freshness", |it| among(it, "pd pw pm py")),
        ("text_decorations", |it| among(it, "true false")),
    ];
    if headers.get("accept").is_none_or(|accept| accept != "application/json") {
        return StatusCode::UNPROCESSABLE_ENTITY.into_response();
    }
    if headers.get("x-subscription-token").is_none_or(|given| given != KEY) {
        let error = json!({"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": format!("{:?}", headers.get("x-subscription-token"))});
        return (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({"error": error}))).into_response();
    }
    answer(None, &fields, &rules, |echo| match fields["q"].as_str() {
        Some("nothing") => Json(json!({"type": "search"})),
        _ => Json(json!({"type": "search", "web": {"results": hits(("description", echo), "page_age")}})),
    })
}

async fn searxng(Query(fields): Query<Fields>) -> Response {
    let rules: [Rule; 5] = [
        ("q", words),
        ("format", |it| it == "json"),
        ("time_range", period),
        ("categories", words),
        ("language", words),
    ];
    answer(None, &fields, &rules, |echo| match fields["q"].as_str() {
        Some("nothing") => Json(json!({"results": [], "unresponsive_engines": []})),
        Some("robot") => Json(json!({"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]})),
        _ => Json(
            json!({"results": hits(("content", echo), "publishedDate"), "unresponsive_engines": [["qwant", "timeout"]]}),
        ),
    })
}

async fn tavily(headers: HeaderMap, Json(fields): Json<Fields>) -> Response {
    let rules: [Rule; 3] = [("query", words), ("max_results", count), ("time_range", period)];
    let reply = |echo| Json(json!({"results": hits(("content", echo), "published_date")}));
    answer(Some((&headers, "authorization")), &fields, &rules, reply)
}

async fn exa(headers: HeaderMap, Json(fields): Json<Fields>) -> Response {
    let rules: [Rule; 5] = [
        ("query", words),
        ("numResults", count),
        ("userLocation", country),
        ("startPublishedDate", |it| chrono::DateTime::parse_from_rfc3339(it.as_str().unwrap_or_default()).is_ok()),
        ("contents", |it| it["text"]["maxCharacters"].is_u64()),
    ];
    let reply = |echo| Json(json!({"results": hits(("text", echo), "publishedDate")}));
    answer(Some((&headers, "x-api-key")), &fields, &rules, reply)
}

async fn perplexity(headers: HeaderMap, Json(fields): Json<Fields>) -> Response {
    let rules: [Rule; 4] =
        [("query", words), ("max_results", count), ("country", country), ("search_recency_filter", period)];
    let reply = |echo| Json(json!({"id": "1", "results": hits(("snippet", echo), "date")}));
    answer(Some((&headers, "authorization")), &fields, &rules, reply)
}

async fn openrouter(headers: HeaderMap, Json(fields): Json<Fields>) -> Response {
    let rules: [Rule; 3] = [
        ("model", |it| among(it, "perplexity/sonar perplexity/sonar-pro")),
        ("messages", |it| it[0]["role"] == "user"),
        ("search_recency_filter", period),
    ];
    if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {ROUTER_KEY}")) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let cited = json!({"type": "url_citation", "url_citation": {"url": URL}});
    let reply =
        |echo| Json(json!({"choices": [{"message": {"content": echo, "annotations": [cited]}}], "citations": [URL]}));
    answer(None, &fields, &rules, reply)
}

async fn grok(headers: HeaderMap, Json(fields): Json<Fields>) -> Response {
    let rules: [Rule; 4] = [
        ("model", |it| it.as_str().is_some_and(|model| model.starts_with("grok-"))),
        ("input", |it| it[0]["role"] == "user"),
        ("tools", |it| *it == json!([{"type": "web_search"}])),
        ("store", Value::is_boolean),
    ];
    answer(Some((&headers, "authorization")), &fields, &rules, |echo| {
        let cited = json!({"type": "url_citation", "url": URL});
        let text = json!({"type": "output_text", "text": echo, "annotations": [cited, cited]});
        Json(json!({"output": [{"type": "web_search_call"}, {"type": "message", "content": [text]}]}))
    })
}

async fn duckduckgo(Form(fields): Form<Fields>) -> Response {
    let rules: [Rule; 4] =
        [("q", words), ("kl", words), ("kp", |it| among(it, "1 -1 -2")), ("df", |it| among(it, "d w m y"))];
    if fields["q"].as_str().unwrap().contains(" !") {
        return Redirect::to("/elsewhere").into_response();
    }
    if fields["q"] == "robot" {
        return (StatusCode::ACCEPTED, Html(r#"<form id="challenge-form"></form>"#)).into_response();
    }
    answer(None, &fields, &rules, |echo| {
        let result = |class: &str| {
            format!(
                r#"<div class="result {class}"><h2><a class="result__a"
                href="//duckduckgo.com/l/?uddg=https%3A%2F%2Ftides.example%2Fa%3Fb%3D1%26c%3D2&amp;rut=1"><b>Tides</b>{class}</a></h2>
                <a class="result__snippet">{}</a></div>"#,
                echo.replace('&', "&amp;")
            )
        };
        Html(format!(r#"<div id="links" class="results">{}{}</div>"#, result("result--ad"), result("").repeat(7)))
    })
}

pub async fn serve() -> Site {
    let providers = Router::new()
        .route("/brave/res/v1/web/search", get(brave))
        .route("/searxng/search", get(searxng))
        .route("/tavily/search", post(tavily))
        .route("/exa/search", post(exa))
        .route("/perplexity/search", post(perplexity))
        .route("/router/chat/completions", post(openrouter))
        .route("/xai/responses", post(grok))
        .route("/duckduckgo/html/", post(duckduckgo))
        .route("/busy/res/v1/web/search", get((StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "7")])))
        .route("/moved/search", post(Redirect::temporary("/exa/search")));
    Site::serve(providers).await
}
