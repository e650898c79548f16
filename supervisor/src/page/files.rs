//! Serves the page's files, which are built into the binary and hold nothing secret.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/page");

/// No inline script or style, no other site, and no string may become markup.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    media-src data:; connect-src 'self'; manifest-src 'self'; frame-src 'self'; frame-ancestors 'none'; \
    form-action 'none'; base-uri 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
/// The agent's scripts run, with no origin and nothing to load from.
const FRAME_POLICY: &str = "sandbox allow-scripts allow-forms; default-src 'none'; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'; form-action 'none'; base-uri 'none'";

const FRAME_STYLES: [&str; 2] = ["styles/base.css", "frame/frame.css"];
/// Each after those that it imports.
const FRAME_SCRIPTS: [&str; 6] =
    ["parts/dom.js", "parts/chart.js", "parts/markdown.js", "frame/surface.js", "frame/a2ui.js", "frame/frame.js"];

pub fn index() -> Response {
    file("index.html")
}

pub async fn serve(Path(name): Path<String>) -> Response {
    if name == "frame.html" { (headers(&name, FRAME_POLICY), frame()).into_response() } else { file(&name) }
}

fn file(name: &str) -> Response {
    match FILES.get_file(name) {
        Some(file) => (headers(name, PAGE_POLICY), file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The frame may load nothing, so all that it needs is joined into one document.
fn frame() -> String {
    let joined = |names: &[&str]| {
        let texts = names.iter().filter_map(|name| FILES.get_file(name)?.contents_utf8());
        texts
            .flat_map(|text| text.split_inclusive('\n'))
            .filter(|line| !line.starts_with("import "))
            .collect::<String>()
    };
    let (styles, scripts) = (joined(&FRAME_STYLES), joined(&FRAME_SCRIPTS));
    format!(r#"<!doctype html><meta charset="utf-8"><style>{styles}</style><script type="module">{scripts}</script>"#)
}

fn headers(name: &str, policy: &str) -> HeaderMap {
    let media_type = mime_guess::from_path(name).first_or_octet_stream();
    let headers = [
        (header::CONTENT_TYPE, media_type.as_ref()),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    headers.into_iter().filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect()
}
