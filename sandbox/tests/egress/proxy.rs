use openclaw_sandbox::egress::{Refusal, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_half_closes() {
    let (server, port) = listen().await;
    let running = Setup::default().start();
    let mut client = running.send(&format!("CONNECT LocalHost.:{port}"), "\r\nearly").await;
    assert!(head(&mut client).await.starts_with("HTTP/1.1 200"));
    client.shutdown().await.unwrap();

    let (mut far, mut text) = (server.accept().await.unwrap().0, String::new());
    far.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "early\r\n");
    far.write_all(b"late").await.unwrap();
    assert_eq!(read_through(&mut client, "late").await, "late");
    assert_eq!(
        *running.judge.asked.lock().unwrap(),
        [&format!("name localhost:{port}"), "address 127.0.0.1", "address ::1"]
    );
}

#[tokio::test]
async fn plain_http_reaches_the_judged_host_without_the_token() {
    let (port, received) = serve(|_| response("201 Created", "X-Kept: 1\r\n", "made")).await;
    let running = Setup::default().start();
    let request = running.client().post(format!("http://127.0.0.1:{port}?a=b")).header("host", "other.test");
    let reply = request.body("payload").send().await.unwrap();
    assert_eq!((reply.status().as_u16(), reply.headers()["x-kept"].to_str().unwrap()), (201, "1"));
    assert_eq!(reply.text().await.unwrap(), "made");

    let request = received.lock().unwrap()[0].to_lowercase();
    assert!(request.starts_with("post /?a=b http/1.1\r\n") && request.ends_with("\r\n\r\npayload"), "{request}");
    assert!(request.contains(&format!("host: 127.0.0.1:{port}\r\n")) && !request.contains("proxy-"), "{request}");
}

#[tokio::test]
async fn each_request_on_a_kept_connection_is_judged() {
    let (open, _) = serve(|_| response("200 OK", "", "")).await;
    let (gateway, received) = serve(|_| response("200 OK", "", "")).await;
    let client = Setup { gateway_port: Some(gateway), ..Setup::default() }.start();
    let http = client.client();
    for (port, status) in [(open, 200), (gateway, 403), (open, 200)] {
        assert_eq!(http.get(format!("http://127.0.0.1:{port}/")).send().await.unwrap().status(), status);
    }
    assert!(received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn another_childs_token_opens_nothing() {
    let (_server, port) = listen().await;
    let (mine, mut theirs) = (Setup::default().start(), Setup::default().start());
    theirs.port = mine.port;
    let line = format!("CONNECT 127.0.0.1:{port}");
    for mut client in [theirs.send(&line, "").await, send(mine.port, &format!("{line} HTTP/1.1\r\n\r\n")).await] {
        let head = head(&mut client).await;
        assert!(head.starts_with("HTTP/1.1 407") && head.contains("proxy-authenticate: Basic"), "{head}");
    }
    assert!(mine.judge.asked.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_refusal_names_the_setting_and_is_reported() {
    let (port, received) = serve(|_| response("200 OK", "", "")).await;
    for (judge, reason, questions) in [
        (TestJudge { refuse_names: true, ..TestJudge::default() }, "it is not listed", 1),
        (TestJudge { refused_addresses: &["127.0.0.1", "::1"], ..TestJudge::default() }, "its address is private", 3),
    ] {
        let running = Setup { judge, ..Setup::default() }.start();
        let mut client = running.send(&format!("CONNECT localhost:{port}"), "").await;
        assert!(head(&mut client).await.starts_with("HTTP/1.1 403 Blocked by sandbox.hosts\r\n"));
        let body = read_through(&mut client, "\n").await;
        assert!(body.contains(reason) && body.contains("`sandbox.hosts`"), "{body}");

        let refusal = Refusal::Judged { target: Target { host: "localhost".into(), port }, reason: reason.into() };
        assert_eq!(*running.judge.refusals.lock().unwrap(), [refusal]);
        assert_eq!(running.judge.asked.lock().unwrap().len(), questions);
    }
    assert!(received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_address_that_fails_is_not_dialled_when_another_passes() {
    let (port, received) = serve(|_| response("200 OK", "", "")).await;
    for (refused_addresses, status) in [(&["127.0.0.1"], 502), (&["::1"], 200)] {
        let running =
            Setup { judge: TestJudge { refused_addresses, ..TestJudge::default() }, ..Setup::default() }.start();
        assert_eq!(running.client().get(format!("http://localhost:{port}/")).send().await.unwrap().status(), status);
    }
    assert_eq!(received.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn the_gateway_is_refused_in_every_spelling_though_the_judge_allows_all() {
    let (_gateway, port) = listen().await;
    let running = Setup { gateway_port: Some(port), ..Setup::default() }.start();
    let hosts = ["127.0.0.1", "localhost", "app.localhost", "2130706433", "0x7f.1", "0.0.0.0", "[::ffff:7f00:1]"];
    for host in hosts {
        let mut client = running.send(&format!("CONNECT {host}:{port}"), "").await;
        assert!(head(&mut client).await.starts_with("HTTP/1.1 403"), "{host}");
    }
    let refusals = running.judge.refusals.lock().unwrap();
    assert_eq!(refusals.iter().filter(|refusal| matches!(refusal, Refusal::Gateway { .. })).count(), hosts.len());
}

#[tokio::test]
async fn a_connection_waits_for_a_person_while_others_are_served() {
    let (_server, port) = listen().await;
    let running = Setup::default().start();
    let thinking = running.judge.thinking.lock().await;
    let mut waiting = running.send(&format!("CONNECT 127.0.0.1:{port}"), "").await;
    assert!(head(&mut running.send("CONNECT no-port", "").await).await.starts_with("HTTP/1.1 400"));
    assert!(waiting.try_read(&mut [0]).is_err());
    drop(thinking);
    assert!(head(&mut waiting).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn bad_requests_get_quick_answers() {
    let running = Setup::default().start();
    let huge = format!("X-Never-Ends: {}", "a".repeat(66_000));
    for (line, headers, status) in [
        ("GET https://localhost/", "", "400"),
        ("GET http://user@localhost/", "", "400"),
        ("CONNECT localhost:0", "", "400"),
        ("GET /v1/messages", "", "404"),
        ("GET http://localhost/", huge.as_str(), "431"),
    ] {
        let head = head(&mut running.send(line, headers).await).await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{line}: {head}");
    }
    assert!(running.judge.asked.lock().unwrap().is_empty());
}

#[tokio::test]
async fn past_the_connection_limit_the_answer_names_it() {
    let running = Setup::default().start();
    let mut open = Vec::new();
    for _ in 0..256 {
        let mut client = send(running.port, "GET / HTTP/1.1\r\n\r\n").await;
        head(&mut client).await;
        open.push(client);
    }
    assert!(head(&mut send(running.port, "").await).await.starts_with("HTTP/1.1 503 The sandbox allows 256 open"));
}

#[tokio::test]
async fn dropping_the_proxy_cuts_open_tunnels() {
    let (server, port) = listen().await;
    let running = Setup::default().start();
    let mut client = running.send(&format!("CONNECT 127.0.0.1:{port}"), "").await;
    head(&mut client).await;
    let mut far = server.accept().await.unwrap().0;
    drop(running.proxy);
    assert!(is_closed(&mut client).await && is_closed(&mut far).await);
}
