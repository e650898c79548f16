//! The Kubernetes manifests.

use std::fs::File;
use std::process::Stdio;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Ran, Scene, assert_has, assert_lacks, eventually, peers};
use serde_json::json;
use tokio::process::Command;

const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/kubernetes");

#[tokio::test]
async fn their_configs_and_the_manuals_invitation_make_a_fleet() {
    let mut scene = Scene::new(json!({})).await;
    scene.env = vec![
        ("OPENCLAW_CONFIG_PATH".into(), format!("{MANIFESTS}/openclaw.json")),
        ("OPENCLAW_GATEWAY_PORT".into(), scene.port.to_string()),
    ];
    let _supervisor = scene.start().await;
    let invite =
        ["nodes", "invite", "--reusable", "--ephemeral", "--label", "fleet", "--host", "localhost", "--code-only"];
    let mut home = NodeHome::new(&scene, "pod");
    home.env = vec![
        ("OPENCLAW_NODE_CONFIG".into(), format!("{MANIFESTS}/node.json5")),
        ("OPENCLAW_NODE_JOIN_CODE".into(), scene.cli(&invite).await.ok()),
    ];
    let _node = home.spawn(&mut home.command(&["run"]));
    home.says("connected to wss://localhost").await;
    scene.cli(&["nodes", "invoke", "fleet", "dir.list", "{path: '.'}"]).await.ok();
    assert_lacks(scene.log() + &home.log(), "not supported");

    // As the kubelet probes: over TLS, trusting any certificate.
    let kubelet = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).build().unwrap();
    for path in ["healthz", "readyz"] {
        assert_eq!(kubelet.get(format!("https://127.0.0.1:{}/{path}", scene.port)).send().await.unwrap().status(), 200);
    }
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_real_api_server_takes_them_without_a_warning() {
    let Some(programs) = peers::installed("Kubernetes", peers::folder().join("kubernetes/bin")) else { return };
    let scene = Scene::new(json!({})).await;
    let program = |name: &str, arguments: &str| {
        let mut command = Command::new(programs.join(name));
        command.args(arguments.split_whitespace()).current_dir(&scene.root).env("HOME", &scene.home);
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    };
    let serve = |name: &str, arguments: String| {
        let log = File::options().create(true).append(true).open(scene.root.join("log")).unwrap();
        program(name, &arguments).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    };
    let [store, gossip] = [(); 2].map(|()| format!("http://127.0.0.1:{}", Scene::free_port()));
    let _etcd = serve(
        "etcd",
        format!(
            "--log-level error --unsafe-no-fsync --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {gossip}"
        ),
    );
    let key = rcgen::KeyPair::generate().unwrap();
    scene.write("accounts.key", key.serialize_pem());
    scene.write("accounts.pub", key.public_key_pem());
    scene.write("tokens.csv", "dummy-token,admin,1,system:masters\n");
    let port = scene.port;
    let mut server = serve(
        "kube-apiserver",
        format!(
            "--etcd-servers {store} --bind-address 127.0.0.1 --secure-port {port} --advertise-address 127.0.0.1
             --endpoint-reconciler-type none --cert-dir certificates --token-auth-file tokens.csv
             --service-account-issuer https://localhost --service-account-key-file accounts.pub
             --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.96.0.0/16"
        ),
    );
    let kubectl = async |arguments: &[&str]| {
        let access = format!("--server https://127.0.0.1:{port} --insecure-skip-tls-verify --token dummy-token");
        Ran::of(program("kubectl", &access).args(arguments)).await
    };
    let ready = async || {
        assert!(server.try_wait().unwrap().is_none(), "the API server exited");
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        (kubectl(&["get", "--raw", "/readyz"]).await.code == Some(0)).then_some(())
    };
    eventually("the API server", ready).await;

    let strictly = ["apply", "--validate=strict", "--warnings-as-errors"];
    let applied = kubectl(&[&strictly[..], &["--kustomize", MANIFESTS]].concat()).await.ok();
    assert_has(&applied, "statefulset.apps/openclaw-supervisor created");
    assert_has(&applied, "deployment.apps/openclaw-node created");

    // The same check does find fault.
    let nodes = std::fs::read_to_string(format!("{MANIFESTS}/nodes.yaml")).unwrap();
    for (right, wrong, complaint) in
        [("replicas", "replica", "unknown field"), ("Escalation: false", "Escalation: true", "PodSecurity")]
    {
        let file = scene.write("wrong.yaml", nodes.replace(right, wrong));
        let arguments = ["--namespace", "openclaw", "--filename", file.to_str().unwrap()];
        assert_has(kubectl(&[&strictly[..], &arguments].concat()).await.failure(), complaint);
    }
}
