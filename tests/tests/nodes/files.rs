//! The file commands, on the real node.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use nix::sys::signal::Signal;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{cause, invoke};

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[tokio::test]
async fn files_travel_whole_or_in_pieces_and_appear_at_once() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    let mut call = async |command: &str, params: Value| invoke(&mut operator, "box", command, params).await;
    let hello = BASE64.encode("hello");

    assert_eq!(cause(call("file.write", json!({"path": "a/b.txt", "contentBase64": hello})).await), "PARENT_NOT_FOUND");
    let written =
        call("file.write", json!({"path": "a/b.txt", "contentBase64": hello, "createParents": true})).await.unwrap();
    assert_eq!((&written["path"], &written["sha256"]), (&json!(home.work.join("a/b.txt")), &json!(sha256("hello"))));
    for command in ["file.read", "file.fetch"] {
        let read = call(command, json!({"path": "~/openclaw-work/a/b.txt"})).await.unwrap();
        assert_eq!(
            (&read["base64"], &read["mimeType"], &read["size"]),
            (&json!(hello), &json!("text/plain"), &json!(5))
        );
    }
    assert_eq!(cause(call("file.read", json!({"path": "a/b.txt", "maxBytes": 4})).await), "FILE_TOO_LARGE");
    assert_eq!(cause(call("file.write", json!({"path": "a/b.txt", "contentBase64": ""})).await), "EXISTS_NO_OVERWRITE");
    call("file.write", json!({"path": "a/b.txt", "contentBase64": "", "overwrite": true, "preflightOnly": true}))
        .await
        .unwrap();

    let file = home.work.join("a/b.txt");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
    let piece = |offset: u64, text: &str, whole: Option<&str>| {
        json!({"path": "a/b.txt", "overwrite": true, "upload": "u", "offset": offset, "contentBase64": BASE64.encode(text),
            "more": whole.is_none(), "expectedSha256": whole.map(sha256)})
    };
    call("file.write", piece(0, "one ", None)).await.unwrap();
    assert_eq!(cause(call("file.write", piece(4, "tow", Some("one two"))).await), "INTEGRITY_FAILURE");
    assert_eq!(cause(call("file.write", piece(4, "two", Some("one two"))).await), "UPLOAD_LOST");
    for (offset, text) in [(0, "one "), (4, "two "), (4, "two ")] {
        call("file.write", piece(offset, text, None)).await.unwrap();
    }
    assert_eq!(
        (fs::read_to_string(&file).unwrap(), fs::read_dir(home.work.join("a")).unwrap().count()),
        ("hello".into(), 1)
    );
    call("file.write", piece(8, "three", Some("one two three"))).await.unwrap();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);
    let stat = call("file.stat", json!({"path": "a/b.txt", "sha256": true})).await.unwrap();
    assert_eq!((&stat["type"], &stat["sha256"]), (&json!("file"), &json!(sha256("one two three"))));
    let middle = call("file.read", json!({"path": "a/b.txt", "offset": 4, "length": 3})).await.unwrap();
    assert_eq!(
        (&middle["sha256"], &middle["eof"], &middle["size"]),
        (&json!(sha256("two")), &json!(false), &json!(13))
    );

    fs::write(home.work.join("a/tail"), "0123").unwrap();
    for offset in 1..4 {
        call("file.read", json!({"path": "a/tail", "offset": offset, "length": 1})).await.unwrap();
    }
    assert_has(fs::read_to_string(home.state.join("audit.jsonl")).unwrap(), r#""event":"file.read","path":"a/tail""#);

    ["c", "b"].into_iter().for_each(|name| fs::write(home.work.join(name), "").unwrap());
    let names =
        |page: &Value| page["entries"].as_array().unwrap().iter().map(|entry| entry["name"].clone()).collect::<Value>();
    let first = call("dir.list", json!({"path": ".", "maxEntries": 2})).await.unwrap();
    let rest = call("dir.list", json!({"path": ".", "pageToken": first["nextPageToken"]})).await.unwrap();
    assert_eq!((names(&first), names(&rest), &rest["truncated"]), (json!(["a", "b"]), json!(["c"]), &json!(false)));
}

#[tokio::test]
async fn nothing_outside_the_roots_can_be_reached() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let node = home.start(&supervisor).await;
    let (work, secret) = (&home.work, home.home.join("secret"));
    fs::write(&secret, "secret").unwrap();
    fs::write(work.join("plain"), "plain").unwrap();
    symlink(work.join("plain"), work.join("inside")).unwrap();
    symlink(&secret, work.join("out")).unwrap();
    symlink(home.state.join("node.json5"), work.join("dangling")).unwrap();
    symlink("..", work.join("up")).unwrap();
    symlink("loop", work.join("loop")).unwrap();
    fs::hard_link(&secret, work.join("hard")).unwrap();
    nix::unistd::mkfifo(&work.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let mut call = async |command: &str, path: &str| {
        let params = json!({"path": path, "contentBase64": "e30=", "overwrite": true, "createParents": true});
        invoke(&mut operator, "box", command, params).await
    };
    assert_eq!(call("file.read", "inside").await.unwrap()["base64"], BASE64.encode("plain"));
    let outside = [
        "out",
        "up/secret",
        "../secret",
        "new/../../secret",
        "~/secret",
        "dangling",
        "loop",
        "/",
        "~/.openclaw-node/device-key",
        "~/.openclaw-node/node.json5",
        "~/openclaw-work-2/x",
    ];
    for command in ["file.read", "file.write", "file.stat", "dir.list"] {
        for path in outside {
            assert_eq!(cause(call(command, path).await), "OUTSIDE_ROOTS", "{command} {path}");
        }
    }
    for command in ["file.read", "file.write", "file.stat"] {
        assert_eq!(cause(call(command, "hard").await), "HARDLINK_TARGET_DENIED");
        assert_eq!(cause(call(command, "fifo").await), "UNSUPPORTED_FILE_TYPE");
    }
    assert_eq!(cause(call("file.write", "nul\0").await), "INVALID_PATH");
    assert_eq!(fs::read_to_string(&secret).unwrap(), "secret");
    assert!(!home.state.join("node.json5").exists());

    home.configure(json!({"files": "ro"}));
    node.signal(Signal::SIGHUP);
    home.says("config reloaded").await;
    assert_eq!(cause(call("file.write", "plain").await), "POLICY_DENIED");
    fs::remove_file(home.state.join("node.json5")).unwrap();
    node.signal(Signal::SIGHUP);
    home.says("cannot read").await;
    assert_eq!(cause(call("file.write", "plain").await), "POLICY_DENIED");
    home.configure(json!({"roots": ["~"]}));
    node.signal(Signal::SIGHUP);
    home.says("must stay out of a supervisor's reach").await;
    assert_eq!(cause(call("file.read", "~/secret").await), "OUTSIDE_ROOTS");
}

#[tokio::test]
async fn the_config_is_read_as_people_save_it_and_its_faults_have_a_place() {
    let scratch = tempfile::tempdir().unwrap();
    let home = NodeHome::at(&scratch.path().canonicalize().unwrap(), "box");
    let file = home.state.join("node.json5");
    let status = async |text: &str| {
        fs::write(&file, text).unwrap();
        home.cli(&["status", "--json"]).await
    };
    let ran = status("\u{feff}// mine\r\n{ roots: ['~/openclaw-work/',], sandbox: { hots: [] } }\r\n").await;
    assert_has(&ran.stderr, "sandbox.hots: not supported");
    assert_eq!(ran.json()["roots"], json!([home.work]));
    for (text, complaint) in [
        ("{\n  files: 'all' }", "node.json5: files: unknown variant `all`"),
        ("{\n  files: 'all' }", "line 2"),
        ("{ roots: [] ", "node.json5: "),
        ("{ files: 'ro', files: 'rw' }", "duplicate field"),
        ("", "the file is empty"),
        ("{ roots: [] }", "at least one folder"),
        ("{ roots: ['src'] }", "starts with / or ~/"),
        ("{ roots: ['~/missing'] }", "is not a folder"),
        ("{ roots: ['~'] }", "must stay out of a supervisor's reach"),
        ("{ roots: ['~/.openclaw-node'] }", "must stay out of a supervisor's reach"),
    ] {
        assert_has(status(text).await.failure(), complaint);
    }
    fs::remove_file(&file).unwrap();
    assert_has(home.cli(&["run"]).await.failure(), "nodes invite");
    assert_has(home.cli(&["join", "eyJ1cmwiOi"]).await.failure(), "not a whole join code");

    // Rules that are kept inside a root could be rewritten through it.
    fs::write(home.work.join("rules"), "{}").unwrap();
    symlink(home.work.join("rules"), &file).unwrap();
    assert_has(home.cli(&["status"]).await.failure(), "must stay out of a supervisor's reach");
}
