//! The proxy and published ports, as programs in the sandbox meet them.

use openclaw_node::{Cell, CellNetwork, CellSpec, Child, Error};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

trials![
    https_downloads_go_through_the_proxy,
    an_unlisted_host_is_refused_with_the_setting,
    the_gateway_is_closed_whatever_is_listed,
    a_dev_server_appears_on_a_published_port,
    a_shared_port_leads_to_the_newest_child_that_listens,
    own_servers_are_reached_though_a_loopback_port_is_listed,
    a_guest_has_no_network,
    without_namespaces_port_rules_hold_or_a_setting_refuses_them,
];

/// An agent that serves `text`, and has fetched it from itself.
async fn serving(cell: &Cell, port: u16, text: &str) -> Child {
    let serve =
        format!("node -e 'http.createServer((_, reply) => reply.end(\"{text}\")).listen({port}, \"127.0.0.1\")'");
    let launch = script(&format!("{serve} & until curl -fs localhost:{port}; do sleep 0.1; done; echo; wait"));
    let mut agent = cell.launch(launch).await.unwrap();
    assert_eq!(tokio::time::timeout(PATIENCE, first_line(&mut agent.stdout)).await.unwrap(), text);
    agent
}

async fn browse(port: u16) -> String {
    let (mut browser, mut page) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), String::new());
    browser.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    browser.read_to_string(&mut page).await.unwrap();
    page.split_once("\r\n\r\n").unwrap().1.to_owned()
}

async fn https_downloads_go_through_the_proxy() {
    let world = World::new();
    let server = Server::with_tls(&world.workspace, "(_, reply) => reply.end('x'.repeat(5e6))").await;
    let cell = world.cell_with(json!({"hosts": [format!("localhost:{}", server.port)]}));
    let url = format!("https://localhost:{}/", server.port);
    assert_eq!(output(&cell, &format!("curl -sS --cacert ca.pem {url} | wc -c")).await.trim(), "5000000");
    let python = format!("import urllib.request as r; print(len(r.urlopen(\"{url}\").read()))");
    assert_eq!(output(&cell, &format!("SSL_CERT_FILE=ca.pem python3 -c '{python}'")).await, "5000000\n");
    assert_eq!(run(&cell, &format!("curl -sS --noproxy '*' --cacert ca.pem {url}")).await.exit_code, Some(7));
}

async fn an_unlisted_host_is_refused_with_the_setting() {
    let (world, server) = (World::new(), Server::saying("SECRET").await);
    let (cell, url) = (world.cell(), format!("http://127.0.0.1:{}/", server.port));
    blocked(&cell, &format!("curl -sS {url}"), "`sandbox.hosts`").await;
    let entry = format!("\"127.0.0.1:{}\" in sandbox.hosts", server.port);
    blocked(&cell, &format!("curl -fsS --noproxy '' {url}"), &entry).await;
    blocked(&cell, &format!("NO_PROXY= no_proxy= git ls-remote {url}repository"), &entry).await;

    let body = transcript(&cell, script(&format!("curl -sS --noproxy '' {url}"))).await;
    assert!(body.contains(&entry), "{body}");
    assert_eq!(cell.explain(""), [body.trim()]);
    assert_eq!(cell.explain(""), [""; 0]);
}

async fn the_gateway_is_closed_whatever_is_listed() {
    let (mut world, gateway, other) = (World::new(), Server::saying("SECRET").await, Server::saying("open").await);
    world.setup.gateway_port = Some(gateway.port);
    let cell = world.cell_with(json!({"hosts": ["*", "127.0.0.0/8", "localhost"]}));
    assert_eq!(output(&cell, &format!("curl -fsS localhost:{}", other.port)).await, "open");
    blocked(&cell, &format!("curl -fsS localhost:{}", gateway.port), "the gateway's own port").await;
}

async fn dev_server_is_reached(mut settings: serde_json::Value) {
    let (world, port) = (World::new(), free_port());
    settings["ports"] = json!([port]);
    let agent = serving(&world.cell_with(settings), port, "dev").await;
    assert_eq!(browse(port).await, "dev");
    agent.process.stop().await;
    eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_err()).await;
}

async fn a_dev_server_appears_on_a_published_port() {
    dev_server_is_reached(json!({})).await;
}

async fn a_shared_port_leads_to_the_newest_child_that_listens() {
    if !cfg!(target_os = "linux") {
        return;
    }
    let (world, port, taken) = (World::new(), free_port(), Server::saying("the user's").await);
    let spec = world.spec(json!({"ports": [taken.port, port]}));
    let cell = world.cell_of(CellSpec { lane_lock: None, ..spec }).unwrap();
    let (_old, new) = (serving(&cell, port, "old").await, serving(&cell, port, "new").await);
    let _silent = cell.launch(script("sleep 1000")).await.unwrap();
    assert_eq!(browse(port).await, "new");
    new.process.stop().await;
    assert_eq!((browse(port).await.as_str(), browse(taken.port).await.as_str()), ("old", "the user's"));
}

async fn own_servers_are_reached_though_a_loopback_port_is_listed() {
    if cfg!(target_os = "linux") {
        let world = World::new();
        serving(&world.cell_with(json!({"hosts": ["localhost:1"]})), free_port(), "own").await;
    }
}

async fn a_guest_has_no_network() {
    let (world, server) = (World::new(), Server::saying("SECRET").await);
    let spec = world.spec(json!({"hosts": ["127.0.0.1"]}));
    let cell = world.cell_of(CellSpec { network: CellNetwork::ModelOnly, ..spec }).unwrap();
    let fetch = format!("curl -sS --noproxy '' 127.0.0.1:{}", server.port);
    assert_eq!(run(&cell, &fetch).await.exit_code, Some(7));
    assert!(transcript(&cell, script(&fetch)).await.contains("no network but its model"));
}

async fn without_namespaces_port_rules_hold_or_a_setting_refuses_them() {
    if !cfg!(target_os = "linux") {
        return;
    }
    let (world, server) = (World::new(), Server::saying("listed").await);
    let (ceiling, url) = (json!({"namespaces": false}), format!("127.0.0.1:{}", server.port));
    let direct = format!("curl -sS --noproxy '*' {url}");
    let cell = world.cell_with(json!({"ceiling": ceiling, "hosts": [url]}));
    assert_eq!(output(&cell, &format!("curl -sS {url}")).await, "listed");
    assert_eq!(run(&cell, &direct).await.exit_code, Some(7));
    dev_server_is_reached(json!({"ceiling": ceiling})).await;

    let old_kernel = json!({"namespaces": false, "landlockAbi": 3});
    for settings in [json!({"ceiling": ceiling, "networkFallback": "refuse"}), json!({"ceiling": old_kernel})] {
        let error = world.cell_with(settings).launch(script("true")).await.err().unwrap();
        assert!(matches!(error, Error::Setting { setting: "`sandbox.networkFallback`", .. }), "{error}");
    }
    let open = world.cell_with(json!({"ceiling": old_kernel, "networkFallback": "open"}));
    assert_eq!(output(&open, &direct).await, "listed");
}
