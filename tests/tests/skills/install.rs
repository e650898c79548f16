use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use openclaw_tests::{Operator, Ran, Scene, assert_has};
use serde_json::json;
use tokio::process::Command;

use crate::{named, report, skill};

async fn shell(scene: &Scene, script: &str) {
    Ran::of(Command::new("bash").args(["-ec", script]).current_dir(&scene.root)).await.ok();
}

#[tokio::test]
async fn a_skill_installs_from_a_folder_an_archive_or_git() {
    let scene = Scene::new(json!({})).await;
    skill(&scene, "source/tides", "Tells the tides", "name: tides", "first");
    scene.write_script("source/tides/bin/moon", "echo full");
    symlink("../SKILL.md", scene.root.join("source/tides/bin/README")).unwrap();
    let commit = "git add . && git -c user.name=t -c user.email=t@example.test commit -qm skills";
    shell(
        &scene,
        "cd source; tar czf ../a.tgz tides; tar cf ../a.tar -C tides .; python3 -m zipfile -c ../a.zip tides",
    )
    .await;
    shell(&scene, &format!("cd source; git init -q; {commit}; git tag v1")).await;
    skill(&scene, "source/more/winds", "Tells the winds", "", "");
    shell(&scene, &format!("cd source; {commit}")).await;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, zip) =
        (format!("http://{}/a.zip", listener.local_addr().unwrap()), fs::read(scene.root.join("a.zip")).unwrap());
    let router = axum::Router::new().route("/a.zip", axum::routing::get(|| async move { zip }));
    tokio::spawn(async move { axum::serve(listener, router).await });

    let (git, target) = (format!("file://{}/source", scene.root.display()), scene.workspace.join("skills/tides"));
    for source in ["source/tides/", "a.tgz", "a.tar", "a.zip", &url, &format!("{git}#v1")] {
        assert_has(scene.cli(&["skills", "install", source, "--force"]).await.ok(), "tides: ready");
        assert_has(scene.read("skills/tides/bin/README").unwrap(), "first");
        assert_eq!(target.join("bin/moon").metadata().unwrap().permissions().mode() & 0o100, 0o100, "{source}");
        assert!(!target.join("stale").exists() && !target.join("bin/README").is_symlink());
        scene.write(target.join("stale"), "");
    }
    assert_eq!(fs::read_dir(scene.workspace.join("skills")).unwrap().count(), 1);
    assert_has(scene.cli(&["skills", "install", "a.zip"]).await.failure(), "replace it with --force");
    assert_has(scene.cli(&["skills", "install", &git]).await.failure(), "--path: more/winds, tides");
    assert_has(scene.cli(&["skills", "install", &format!("{git}#v9")]).await.failure(), "v9");

    assert_has(scene.cli(&["skills", "install", "a.zip", "--global"]).await.ok(), "It is hidden by the skill");
    let mut here = scene.command(&["skills", "install", "."]);
    assert_has(Ran::of(here.current_dir(scene.root.join("source/more/winds"))).await.ok(), "winds: ready");
    fs::remove_dir_all(scene.workspace.join("skills/winds")).unwrap();

    // Git is told that this repository stands for the one on GitHub.
    scene.write("home/.gitconfig", format!("[url \"{git}\"]\ninsteadOf = https://github.com/example/skills\n"));
    for page in ["tree/v1/tides", "blob/v1/tides/SKILL.md?plain=1"] {
        let page = format!("https://github.com/example/skills/{page}");
        assert_has(scene.cli(&["skills", "install", &page, "--force"]).await.ok(), "tides: ready");
    }

    let (supervisor, mut operator) = scene.run().await;
    let order = json!({"source": git, "path": "winds", "global": true});
    let mut writer = Operator::connect(&supervisor.url, &["operator.write"]).await;
    assert_has(writer.try_call("skills.install", order.clone()).await.unwrap_err().message, "operator.admin");
    operator.call("skills.install", order).await;
    assert_eq!(named(&report(&scene).await, "winds")["source"], "openclaw-managed");
}

const ARCHIVES: &str = r#"
import io, tarfile, zipfile
MANIFEST = b"---\nname: bad\ndescription: x\n---\n"

def tar(path, *entries):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, kind, data in (("SKILL.md", tarfile.REGTYPE, MANIFEST), *entries):
            entry = tarfile.TarInfo(name)
            entry.type = kind
            if isinstance(data, str):
                entry.linkname, data = data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))

def zip_(path, name, data, mode=0o100644):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("SKILL.md", MANIFEST)
        entry = zipfile.ZipInfo(name)
        entry.external_attr = mode << 16
        archive.writestr(entry, data, zipfile.ZIP_DEFLATED)

import os
outside = os.path.abspath("outside")
tar("up.tgz", ("../../../../../outside/planted", tarfile.REGTYPE, b"x"))
tar("absolute.tgz", (outside + "/planted", tarfile.REGTYPE, b"x"))
tar("through.tgz", ("door", tarfile.SYMTYPE, outside), ("door/planted", tarfile.REGTYPE, b"x"))
tar("hard.tgz", ("copy", tarfile.LNKTYPE, outside + "/secret"))
tar("fifo.tgz", ("pipe", tarfile.FIFOTYPE, b""))
tar("many.tgz", *((f"f{at}", tarfile.REGTYPE, b"") for at in range(10_001)))
zip_("up.zip", "..\\..\\planted", b"x")
zip_("link.zip", "door", b"../../secret", 0o120777)
zip_("bomb.zip", "zeros", bytes(65 << 20))
"#;

#[tokio::test]
async fn nothing_escapes_the_target() {
    let scene = Scene::new(json!({})).await;
    scene.write("outside/secret", "secret");
    scene.write("make.py", ARCHIVES);
    shell(&scene, "python3 make.py").await;
    skill(&scene, "linked", "x", "", "");
    symlink("../outside/secret", scene.root.join("linked/door")).unwrap();
    skill(&scene, "good", "x", "", "");
    for (arguments, problem) in [
        ("up.tgz", "leads outside"),
        ("absolute.tgz", "leads outside"),
        ("through.tgz", "door is a link"),
        ("hard.tgz", "copy is a link"),
        ("fifo.tgz", "not a regular file"),
        ("many.tgz", "limit of 10000 files"),
        ("up.zip", "leads outside"),
        ("link.zip", "door is a link"),
        ("bomb.zip", "limit of 64 MiB"),
        ("linked", "door is a link"),
        ("outside", "holds no SKILL.md"),
        ("make.py", "not a zip"),
        ("missing", "no such folder"),
        ("good --as ../up", "no name for a skill's folder"),
    ] {
        let command: Vec<_> = ["skills", "install"].into_iter().chain(arguments.split(' ')).collect();
        assert_has(scene.cli(&command).await.failure(), problem);
        assert!(!scene.workspace.join("skills").exists(), "{arguments}");
    }

    // The agent has made its skills folder a link.
    symlink(scene.root.join("outside"), scene.workspace.join("skills")).unwrap();
    assert_has(scene.cli(&["skills", "install", "good"]).await.failure(), "cannot write");
    assert_eq!(fs::read_dir(scene.root.join("outside")).unwrap().count(), 1);
}
