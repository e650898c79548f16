//! From a second machine to a paired node, and back.

use std::fs;
use std::process::Stdio;

use openclaw_protocol::dial::Fingerprint;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Ran, Scene, TOKEN, assert_has, eventually, peers};
use serde_json::{Value, json};

use crate::invoke;

#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_code_joins_another_machine_over_tls_until_it_is_revoked() {
    use openclaw_protocol::invite::JoinCode;
    use openclaw_tests::assert_lacks;
    use openclaw_tests::nodes::Network;
    use tokio::io::AsyncWriteExt;

    let (scene, network) = (Scene::new(json!({})).await, Network::new());
    let config = format!("// my own words\n{}", fs::read_to_string(scene.config_file()).unwrap());
    fs::write(scene.config_file(), config).unwrap();
    let (supervisor, mut operator) = scene.run().await;
    let (home, latecomer) = (NodeHome::new(&scene, "lab"), NodeHome::new(&scene, "late"));
    [&home, &latecomer].into_iter().for_each(|home| home.move_to(&network));
    home.configure(json!({"pingSeconds": 2}));

    assert_has(scene.cli(&["nodes", "invite"]).await.failure(), "listens only on loopback");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = tokio::fs::File::from_std(terminal.master.into());
    keyboard.write_all(b"y\n").await.unwrap();
    keyboard.flush().await.unwrap();
    let asked =
        Ran::of(scene.command(&["nodes", "invite", "--name", "lab", "--label", "linux"]).stdin(terminal.slave)).await;
    assert_has(&asked.stderr, "Open the TLS listener?");
    let printed = asked.ok();
    assert_has(&printed, "█▀▀▀▀▀█");
    assert_has(fs::read_to_string(scene.config_file()).unwrap(), "// my own words");
    let text = printed.split("openclaw-node join ").nth(1).unwrap().lines().next().unwrap();
    let code = JoinCode::decode(text).unwrap();
    let url = format!("wss://{}:{}", network.near, scene.port);
    assert!(code.addresses().contains(&url), "{:?}", code.addresses());

    // Another certificate than the pinned one is never shown the token, and plain text gets nowhere.
    let impostor =
        JoinCode { tls_fingerprint: Some(Fingerprint::of(b"another")), url: url.clone(), urls: vec![], ..code.clone() };
    assert_has(latecomer.cli(&["join", &impostor.encode()]).await.failure(), "not the pinned");
    let plain = JoinCode { tls_fingerprint: None, url: url.replace("wss:", "ws:"), ..impostor }.encode();
    assert_has(latecomer.cli(&["join", &plain]).await.failure(), "allowPlaintext");
    latecomer.configure(json!({"allowPlaintext": true}));
    assert_has(latecomer.cli(&["join", &plain]).await.failure(), "HTTP 400");

    let wrapped = format!("{}\n {}\n", &text[..60], &text[60..]);
    let node = home.connected(&supervisor, || home.spawn(&mut home.command(&["join", &wrapped]))).await;
    let listed = scene.cli(&["nodes", "--json"]).await.json()["nodes"][0].take();
    assert_eq!((&listed["labels"], &listed["remoteIp"]), (&json!(["linux"]), &json!(network.far)));
    invoke(&mut operator, "linux", "file.write", json!({"path": "hello", "contentBase64": "aGk="})).await.unwrap();
    assert_eq!(fs::read_to_string(home.work.join("hello")).unwrap(), "hi");
    assert_has(latecomer.cli(&["join", text, "--url", &url]).await.failure(), "was used");
    assert_has(home.cli(&["run"]).await.failure(), "already running");

    // Each side notices a silent cut by itself, and the pairing outlives both.
    network.cut();
    home.says("no answer to pings").await;
    home.seen(&supervisor, |node| node["connected"] == false).await;
    network.mend();
    home.seen(&supervisor, |node| node["connected"] == true).await;
    supervisor.kill().await;
    let supervisor = scene.start().await;
    home.seen(&supervisor, |node| node["connected"] == true).await;
    node.kill().await;
    let node = home.resume(&supervisor).await;

    scene.cli(&["nodes", "revoke", "lab"]).await.ok();
    assert_eq!(node.exit().await.code(), Some(1));
    assert_has(home.log(), "it was revoked");
    assert_has(home.cli(&["join", text, "--url", &url]).await.failure(), "was revoked");
    assert_has(scene.cli(&["nodes"]).await.ok(), "No node is paired");
    for log in [scene.log(), home.log()] {
        assert_lacks(log, &code.bootstrap_token);
    }
}

#[tokio::test]
async fn a_node_that_is_paired_by_hand_connects_by_itself() {
    let scene = Scene::new(json!({"gateway": {"nodes": {"pairing": {"autoApproveLocal": false}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "desk");
    assert_eq!(home.start_at(&supervisor.url, "a-wrong-token").exit().await.code(), Some(1));
    let node = home.start_at(&supervisor.url, TOKEN);
    home.says("openclaw-supervisor nodes approve").await;
    assert_has(scene.cli(&["nodes"]).await.ok(), "desk");
    assert!(invoke(&mut operator, "desk", "dir.list", json!({"path": "."})).await.is_err());
    scene.cli(&["nodes", "approve", "desk"]).await.ok();
    home.seen(&supervisor, |node| node["connected"] == true).await;
    invoke(&mut operator, "desk", "dir.list", json!({"path": "."})).await.unwrap();

    scene.cli(&["nodes", "rename", "desk", "study"]).await.ok();
    scene.cli(&["nodes", "label", "study", "mac,quiet"]).await.ok();
    assert_has(scene.cli(&["nodes", "rename", "study", "gateway"]).await.failure(), "cannot be a name");
    assert_has(scene.cli(&["nodes", "describe", "study"]).await.ok(), "mac, quiet");
    let id = home.cli(&["status", "--json"]).await.json()["nodeId"].take();
    scene.cli(&["devices", "remove", id.as_str().unwrap()]).await.ok();
    assert_eq!(node.exit().await.code(), Some(1));
    assert_eq!(operator.call("node.list", Value::Null).await["nodes"], json!([]));
}

/// The paths of a certificate for 127.0.0.1 and its key, and its fingerprint.
fn certificate(scene: &Scene, name: &str) -> (String, String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let write = |ending: &str, pem: String| scene.write(format!("{name}.{ending}"), pem).display().to_string();
    (
        write("crt", made.cert.pem()),
        write("key", made.signing_key.serialize_pem()),
        Fingerprint::of(made.cert.der()).to_string(),
    )
}

#[tokio::test]
async fn a_supplied_certificate_is_served_and_a_wrong_one_stops_the_start() {
    let mut scene = Scene::new(json!({})).await;
    let ((chain, key, fingerprint), (_, other_key, _)) = (certificate(&scene, "ours"), certificate(&scene, "other"));
    scene.configure(
        json!({"gateway": {"bind": "lan", "tls": {"enabled": true, "certPath": chain, "keyPath": other_key}}}),
    );
    assert_has(scene.cli(&["run"]).await.failure(), "cannot be used together");
    scene.configure(json!({"gateway": {"tls": {"keyPath": key}}}));
    let _supervisor = scene.start().await;
    let invite = scene.cli(&["nodes", "invite", "--host", "127.0.0.1", "--json"]).await.json();
    assert_eq!(invite["tlsFingerprint"], fingerprint);
    let home = NodeHome::new(&scene, "box");
    home.cli(&["join", invite["code"].as_str().unwrap(), "--pair-only"]).await.ok();
    assert_eq!(home.cli(&["status", "--json"]).await.json()["tlsFingerprint"], fingerprint);

    assert_has(scene.cli(&["nodes", "invite", "--expires", "100y"]).await.failure(), "ten years");
    let brief = scene.cli(&["nodes", "invite", "--host", "127.0.0.1", "--expires", "1s", "--code-only"]).await.ok();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_has(NodeHome::new(&scene, "slow").cli(&["join", &brief]).await.failure(), "has expired");

    scene.configure(json!({"agents": {"defaults": {"sandbox": {"read": [key]}}}}));
    assert_has(scene.cli(&["sandbox", "run", "--", "cat", &key]).await.stderr, "sandbox.read");
}

#[tokio::test]
async fn a_pairing_outlives_its_code_its_address_and_its_certificate() {
    let mut scene = Scene::new(json!({})).await;
    let (chain, key, _) = certificate(&scene, "ours");
    scene.configure(json!({"gateway": {"bind": "lan", "tls": {"enabled": true, "certPath": chain, "keyPath": key}}}));
    let supervisor = scene.start().await;
    let terms = ["nodes", "invite", "--host", "127.0.0.1", "--name", "box", "--json"];
    let invite = scene.cli(&terms).await.json();
    let (home, code) = (NodeHome::new(&scene, "box"), invite["code"].as_str().unwrap());
    let start = async |arguments: &[&str]| {
        home.connected(&supervisor, || home.spawn(&mut home.command(arguments))).await.kill().await;
    };
    assert_eq!(home.cli(&["join"]).await.code, Some(2));
    let closed = format!("wss://127.0.0.1:{}", Scene::free_port());
    assert_has(home.cli(&["join", code, "--url", &closed]).await.failure(), "firewall");
    Ran::of(home.command(&["join", "--pair-only"]).env("OPENCLAW_NODE_JOIN_CODE", code)).await.ok();
    // A second machine would get another name, and agents would go on waiting for the first.
    assert_has(scene.cli(&terms).await.failure(), "a node is called box already");

    scene.cli(&["nodes", "uninvite", invite["inviteId"].as_str().unwrap(), "--keep-nodes"]).await.ok();
    start(&["join", code]).await;
    assert_has(home.log(), "paired already");

    let moved = format!("wss://localhost:{}/", scene.port);
    start(&["run", "--url", &moved]).await;
    let status = home.cli(&["status", "--json"]).await.json();
    assert_eq!((&status["url"], &status["tlsFingerprint"]), (&json!(moved), &invite["tlsFingerprint"]));

    // Renewed, and saved on Windows.
    let (_, _, renewed) = certificate(&scene, "ours");
    for file in [chain, key] {
        fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(supervisor.id.cast_signed()), nix::sys::signal::SIGHUP).unwrap();
    start(&["run", "--tls-fingerprint", &renewed]).await;
    start(&["run"]).await;
}

#[tokio::test]
async fn it_works_behind_nginx() {
    let Some(nginx) = peers::installed("nginx", "/usr/sbin/nginx".into()) else { return };
    let scene = Scene::new(json!({"gateway": {"trustedProxies": ["127.0.0.1"]}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let ((chain, key, fingerprint), port) = (certificate(&scene, "proxy"), Scene::free_port());
    // The manual's own example, so that it cannot go stale.
    let manual = include_str!("../../../docs/getting-started.md");
    let server = manual.split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
    let server = server
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace(":18789", &format!(":{}", scene.port));
    let server = server.replace("/etc/ssl/agents.crt", &chain).replace("/etc/ssl/agents.key", &key);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} {server} }}"
    );
    let mut proxy = tokio::process::Command::new(nginx);
    proxy.arg("-p").arg(&scene.root).arg("-c").arg(scene.write("nginx.conf", config)).args(["-e", "stderr"]);
    let _proxy = proxy.stdin(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("nginx", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;

    // The web page is served, and is known for our own by the `Host` that is passed on.
    let browser = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).build().unwrap();
    let site = format!("https://127.0.0.1:{port}");
    assert_has(browser.get(&site).send().await.unwrap().text().await.unwrap(), "<!doctype html>");
    let health = json!({"jsonrpc": "2.0", "id": 1, "method": "health", "params": {"padding": "x".repeat(2 << 20)}});
    for (origin, status) in [(site.as_str(), 200), ("https://elsewhere.test", 403)] {
        let body = if status == 200 { health.to_string() } else { String::new() };
        let request = browser.post(format!("{site}/rpc")).bearer_auth(TOKEN).header("origin", origin).body(body);
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    let url = format!("wss://127.0.0.1:{port}");
    let invite = async |more: &[&str]| {
        scene.cli(&[&["nodes", "invite", "--code-only", "--url", &url], more].concat()).await.ok()
    };
    let (mut trusting, pinning) = (NodeHome::new(&scene, "trusting"), NodeHome::new(&scene, "pinning"));
    let code = invite(&[]).await;
    assert_has(trusting.cli(&["join", &code]).await.failure(), "certificate");
    if cfg!(target_os = "linux") {
        trusting.env = vec![("SSL_CERT_FILE".into(), chain)];
        trusting.cli(&["join", &code, "--pair-only"]).await.ok();
    }
    let code = invite(&["--tls-fingerprint", &fingerprint, "--name", "pinning"]).await;
    let _node = pinning.connected(&supervisor, || pinning.spawn(&mut pinning.command(&["join", &code]))).await;
    fs::write(pinning.work.join("large"), vec![7; 2 << 20]).unwrap();
    assert_eq!(invoke(&mut operator, "pinning", "file.read", json!({"path": "large"})).await.unwrap()["size"], 2 << 20);

    // What comes through the proxy is not local, so the shared token alone pairs nothing.
    let stranger = NodeHome::new(&scene, "stranger");
    let arguments = ["run", "--url", &url, "--tls-fingerprint", &fingerprint];
    let _waiting = stranger.spawn(stranger.command(&arguments).env("OPENCLAW_GATEWAY_TOKEN", TOKEN));
    stranger.says("waiting to be approved").await;
}

/// Listens on the second machine for an announcement, with a DNS client that is not ours.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn mdns_announces_the_gateway_only_when_it_is_asked_to() {
    const ASK: &str = "
const socket = require('dgram').createSocket({ type: 'udp4', reuseAddr: true });
const name = ['_openclaw-gw', '_tcp', 'local', ''].map((label) => String.fromCharCode(label.length) + label).join('');
const query = Buffer.concat([Buffer.from('000000000001000000000000', 'hex'), Buffer.from(name), Buffer.from('000c0001', 'hex')]);
socket.on('message', (packet) => packet.includes(process.argv[2]) && process.stdout.write(packet.toString('latin1'), () => process.exit()));
socket.bind(5353, () => {
  socket.addMembership('224.0.0.251', process.argv[1]);
  socket.setMulticastInterface(process.argv[1]);
  setInterval(() => socket.send(query, 5353, '224.0.0.251'), 300);
});";
    let network = openclaw_tests::nodes::Network::new();
    let mut scene =
        Scene::new(json!({"gateway": {"bind": "custom", "customBindHost": network.near, "tls": {"enabled": true}}}))
            .await;
    let supervisor = scene.start().await;
    let announces = || {
        let threads = fs::read_dir(format!("/proc/{}/task", supervisor.id)).unwrap().flatten();
        threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok())
            .any(|name| name.contains("mDNS"))
    };
    let invite = scene.cli(&["nodes", "invite", "--json"]).await.json();
    assert!(!announces());
    scene.reconfigure(json!({"discovery": {"mdns": {"mode": "minimal"}}})).await;
    let port = format!("gatewayPort={}", scene.port);
    let answer = Ran::of(network.command("node").args(["-e", ASK, &network.far, &port])).await.ok();
    assert_has(answer, &format!("gatewayTlsSha256={}", invite["tlsFingerprint"].as_str().unwrap()));
    assert!(announces());
    scene.reconfigure(json!({"discovery": null})).await;
    eventually("the announcements to end", async || (!announces()).then_some(())).await;
}
