use openclaw_sandbox::egress::{ModelApi, ModelRoute, Upstream};
use tokio::io::AsyncWriteExt;

use crate::support::*;

const REAL_KEY: &str = "dummy-real-key";

/// The running proxy, the child's base URL and its stand-in key.
fn route(api: ModelApi, base_url: &str) -> (Running, String, String) {
    let route = ModelRoute::new(Upstream::new(api, base_url, Some(REAL_KEY), [("X-Team", "blue")]).unwrap()).unwrap();
    let (key, base) = (route.key().to_owned(), route.base_url(0));
    let judge = TestJudge { refuse_names: true, ..TestJudge::default() };
    let running = Setup { model: Some(route), judge, ..Setup::default() }.start();
    let base = base.replace(":0", &format!(":{}", running.port));
    (running, base, key)
}

async fn call(port: u16, path: &str, key: &str) -> tokio::net::TcpStream {
    send(port, &format!("POST {path} HTTP/1.1\r\nx-api-key: {key}\r\nContent-Length: 0\r\n\r\n")).await
}

#[tokio::test]
async fn each_family_gets_the_real_key_in_its_own_header() {
    let generate = "/v1beta/models/m-1.5:streamGenerateContent?alt=sse";
    for (api, prefix, path, header, scheme) in [
        (ModelApi::Anthropic, "/claude", "/v1/messages?beta=true", "x-api-key", ""),
        (ModelApi::Anthropic, "", "/v1/messages/count_tokens", "x-api-key", ""),
        (ModelApi::OpenAi, "/openai/v1", "/responses", "authorization", "Bearer "),
        (ModelApi::OpenAi, "/v1", "/chat/completions", "authorization", "Bearer "),
        (ModelApi::Gemini, "", generate, "x-goog-api-key", ""),
    ] {
        let wanted = format!("\r\n{header}: {scheme}{REAL_KEY}\r\n");
        let (port, received) =
            serve(move |request| response(if request.contains(&wanted) { "200 OK" } else { "401 No" }, "", "hi")).await;
        let (_running, base, key) = route(api, &format!("http://127.0.0.1:{port}{prefix}"));
        let request = client().build().unwrap().post(format!("{base}{path}")).header(header, format!("{scheme}{key}"));
        let request = request.header("anthropic-version", "1").header("x-http-method-override", "DELETE");
        let reply = request.header("x-team", "red").body("{}").send().await.unwrap();
        assert_eq!((reply.status().as_u16(), reply.text().await.unwrap().as_str()), (200, "hi"), "{path}");

        let request = received.lock().unwrap()[0].clone();
        assert!(
            request.starts_with(&format!("POST {prefix}{path} HTTP/1.1\r\n")) && request.ends_with("{}"),
            "{request}"
        );
        assert!(request.contains("x-team: blue") && request.contains("anthropic-version: 1"), "{request}");
        assert!(![&key, "red", "DELETE"].iter().any(|text| request.contains(text)), "{request}");
    }
}

#[tokio::test]
async fn a_key_in_the_query_is_taken_and_not_passed_on() {
    let (port, received) = serve(|_| response("200 OK", "", "")).await;
    let (running, base, key) = route(ModelApi::Gemini, &format!("http://127.0.0.1:{port}"));
    // Sent by way of the proxy, as a client that ignores NO_PROXY would.
    let reply =
        running.client().get(format!("{base}/v1beta/models?key={key}&$httpMethod=DELETE")).send().await.unwrap();
    assert_eq!(reply.status(), 200);
    let request = received.lock().unwrap()[0].clone();
    assert!(request.starts_with("GET /v1beta/models HTTP/1.1\r\n") && !request.contains("chunked"), "{request}");
}

#[tokio::test]
async fn wrong_keys_and_other_routes_never_reach_the_provider() {
    let (port, received) = serve(|_| response("200 OK", "", "")).await;
    let (running, _, key) = route(ModelApi::Anthropic, &format!("http://127.0.0.1:{port}"));
    for (path, key, status) in [
        ("/v1/messages", "", "401"),
        ("/v1/messages", REAL_KEY, "401"),
        ("/v1/files", &key, "404"),
        ("/v1/messages/../files", &key, "404"),
        ("/v1/messages/%2e%2e/files", &key, "404"),
    ] {
        assert!(
            head(&mut call(running.port, path, key).await).await.starts_with(&format!("HTTP/1.1 {status}")),
            "{path}"
        );
    }
    let huge = format!("POST /v1/messages HTTP/1.1\r\nx-api-key: {key}\r\nContent-Length: 999999999\r\n\r\n");
    assert!(head(&mut send(running.port, &huge).await).await.starts_with("HTTP/1.1 413"));
    assert!(received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (elsewhere, received) = serve(|_| response("200 OK", "", "")).await;
    let location = format!("Location: http://127.0.0.1:{elsewhere}/v1/messages\r\n");
    let (port, _) = serve(move |_| response("307 Moved", &location, "")).await;
    let (running, _, key) = route(ModelApi::Anthropic, &format!("http://127.0.0.1:{port}"));
    let mut reply = call(running.port, "/v1/messages", &key).await;
    let text = read_through(&mut reply, "}}").await;
    assert!(text.starts_with("HTTP/1.1 502") && text.contains("`baseUrl`") && !text.contains("ocation"), "{text}");
    assert!(received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_error_that_quotes_the_key_arrives_without_it() {
    let headers = format!("Retry-After: 7\r\nX-Key: {REAL_KEY}\r\nSet-Cookie: a=b\r\n");
    let (port, _) = serve(move |_| response("429 Slow", &headers, &format!("key {REAL_KEY} is spent."))).await;
    let (running, _, key) = route(ModelApi::Anthropic, &format!("http://127.0.0.1:{port}"));
    let text = read_through(&mut call(running.port, "/v1/messages", &key).await, "spent.").await;
    assert!(text.starts_with("HTTP/1.1 429") && text.contains("retry-after: 7"), "{text}");
    assert!(text.ends_with("key [hidden] is spent.") && !text.contains(REAL_KEY) && !text.contains("cookie"), "{text}");
}

#[tokio::test]
async fn each_event_is_passed_on_before_the_next_exists_and_ending_the_child_ends_the_call() {
    let (provider, port) = listen().await;
    let (running, _, key) = route(ModelApi::Anthropic, &format!("http://127.0.0.1:{port}"));
    let mut reply = call(running.port, "/v1/messages", &key).await;
    let mut far = provider.accept().await.unwrap().0;
    head(&mut far).await;
    far.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").await.unwrap();
    assert!(head(&mut reply).await.starts_with("HTTP/1.1 200"));
    for event in ["one", "two"] {
        let chunk = format!("3\r\n{event}\r\n");
        far.write_all(chunk.as_bytes()).await.unwrap();
        assert_eq!(read_through(&mut reply, &format!("{event}\r\n")).await, chunk);
    }
    drop(running.proxy);
    assert!(is_closed(&mut reply).await && is_closed(&mut far).await);
}
