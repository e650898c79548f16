use std::fs;
use std::os::unix::fs::{FileExt, symlink};

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::json;

use crate::{filler, note, paths, search};

#[tokio::test]
async fn keywords_answer_natural_questions() {
    let scene = Scene::new(json!({})).await;
    let cases = [
        ("We decided to use Postgres for the billing database.", "What did we decide about the databases?"),
        ("Maria's birthday is on 14 March; she likes tulips.", "do you remember when Maria's birthday is?"),
        ("Der Schlüssel liegt im Café.", "schlussel cafe"),
        ("The deploy failed with ERR_CONN_42 on build-7.", "\"err_conn_42\" AND (NOT* NEAR:"),
        ("我们决定下周三在上海开会，讨论明年的预算。", "预算会议是在哪里开的？"),
        ("我的猫叫咪咪，它不吃鱼。", "猫叫什么名字"),
        ("来週の火曜日に歯医者の予約があります。", "歯医者はいつですか？"),
        ("新しいサーバーのパスワードは金庫の中です。", "サーバーについて教えて"),
        ("娘はりんごが大好きです。", "りんご"),
        ("회의는 목요일에 부산에서 열립니다.", "부산 회의"),
    ];
    for (at, (text, _)) in cases.iter().enumerate() {
        note(&scene, &format!("memory/{at}.md"), text);
    }
    let wide = format!("\u{feff}{}", cases[5].0);
    note(&scene, "memory/5.md", wide.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let mut lines = filler(1, 300);
    lines[249] = "The wifi password is on the fridge.".to_owned();
    note(&scene, "MEMORY.md", format!("\u{feff}{}", lines.join("\r\n")));
    note(
        &scene,
        "memory/chatter.md",
        "What is it that we did about the thing? Do you know when it is? 这是什么？それはいつですか？",
    );
    note(&scene, "README.md", "tulips");
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    assert!(!scene.state.join("memory").exists(), "nothing is opened before memory is used");

    for (at, (_, question)) in cases.iter().enumerate() {
        assert_eq!(paths(&mut operator, question).await.first(), Some(&format!("memory/{at}.md")), "{question}");
    }
    for nothing in ["submarine", "?!*\"", "\0"] {
        assert_eq!(paths(&mut operator, nothing).await, [""; 0], "{nothing}");
    }
    assert_has(operator.try_call("memory.search", json!({"query": " "})).await.unwrap_err().message, "non-empty");
    assert_has(scene.cli(&["memory", "search", "tulips", "--min-score", "35"]).await.failure(), "from 0 to 1");

    let found = search(&mut operator, "Where are the wifi passwords?").await;
    let [hit] = &found["results"].as_array().unwrap()[..] else { panic!("{found}") };
    let (first, last) = (hit["startLine"].as_u64().unwrap() as usize, hit["endLine"].as_u64().unwrap() as usize);
    assert!((first..=last).contains(&250) && last - first < 15, "{hit}");
    assert_eq!(hit["snippet"], lines[first - 1..last].join("\n"));

    // A search sees what was written a moment before.
    note(&scene, "memory/deep/er/1.md", "tulips need cold soil");
    fs::remove_file(scene.workspace.join("memory/1.md")).unwrap();
    assert_has(
        scene.cli(&["memory", "search", "tulips"]).await.ok(),
        "1.00  memory/deep/er/1.md:1-1\n      tulips need",
    );
    assert_eq!(paths(&mut operator, "tulips").await, ["memory/deep/er/1.md"]);
    assert_has(scene.cli(&["memory"]).await.ok(), "keywords alone");
}

#[tokio::test]
async fn a_large_collection_is_followed_by_the_watcher() {
    let scene = Scene::new(json!({})).await;
    for at in 0..300 {
        note(&scene, &format!("memory/{at}.md"), format!("common note {at}"));
    }
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(paths(&mut operator, "common").await.len(), 6);
    fs::rename(scene.workspace.join("memory"), scene.workspace.join("old")).unwrap();
    fs::create_dir(scene.workspace.join("memory")).unwrap();
    fs::rename(scene.workspace.join("old"), scene.workspace.join("memory/old")).unwrap();
    eventually("the move", async || (paths(&mut operator, "299").await == ["memory/old/299.md"]).then_some(())).await;
    note(&scene, "memory/old/new/one.md", "a pelican");
    eventually("the new note", async || paths(&mut operator, "pelican").await.pop()).await;
}

#[tokio::test]
async fn decay_and_diversity_are_optional() {
    let mut scene = Scene::new(json!({})).await;
    let day = |ago| (chrono::Local::now().date_naive() - chrono::Days::new(ago)).to_string();
    let (old, new) = (format!("memory/{}-abc.md", day(60)), format!("memory/{}.md", day(0)));
    note(&scene, &old, "standup standup at nine");
    note(&scene, &new, "the standup has moved, and is now at ten in the other room");
    for copy in ["a", "b", "c"] {
        note(&scene, &format!("memory/{copy}.md"), format!("router vlan ten {copy}"));
    }
    note(&scene, "memory/d.md", "AdGuard runs on the router since last May");
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(paths(&mut operator, "standup").await, [&*old, &new]);
    assert_eq!(paths(&mut operator, "router").await[3], "memory/d.md");

    let hybrid = json!({"mmr": {"enabled": true}, "temporalDecay": {"enabled": true}});
    scene.reconfigure(json!({"agents": {"defaults": {"memorySearch": {"query": {"hybrid": hybrid}}}}})).await;
    let found = search(&mut operator, "standup").await;
    assert_eq!(found["results"][0]["path"], new);
    assert!((found["results"][1]["score"].as_f64().unwrap() - 0.25).abs() < 0.01, "two half-lives: {found}");
    assert_eq!(paths(&mut operator, "router").await[1], "memory/d.md");
    let strict =
        operator.call("memory.search", json!({"query": "router vlan", "minScore": 0.9, "maxResults": 9})).await;
    assert_eq!(strict["results"].as_array().unwrap().len(), 3);

    scene.reconfigure(json!({"memory": {"search": {"enabled": false}}})).await;
    assert_has(scene.cli(&["memory", "search", "router"]).await.failure(), "memory.search.enabled is false");
    assert_has(operator.ask("CALL: memory_search {}").await, "NO TOOL");
}

#[tokio::test]
async fn a_corrupt_index_rebuilds_itself() {
    let scene = Scene::new(json!({})).await;
    note(&scene, "MEMORY.md", filler(1, 1000).join("\n") + "\n\nThe heron nests in May.");
    let file = scene.state.join("memory/main.db");
    let sql = |sql: &str| rusqlite::Connection::open(&file).unwrap().execute_batch(sql).unwrap();
    let scribble = |from: u64| {
        sql("PRAGMA wal_checkpoint(TRUNCATE)");
        let file = fs::File::options().write(true).open(&file).unwrap();
        file.write_all_at(&vec![0xa5; (file.metadata().unwrap().len() - from) as usize], from).unwrap();
    };
    let damages: [&dyn Fn(); 6] = [
        &|| {},
        &|| scribble(0),
        &|| scribble(4096 * 12),
        &|| sql("DROP TABLE words"),
        &|| sql("PRAGMA user_version = 999"),
        &|| sql("UPDATE words_data SET block = x'ffffffffffffffff'"),
    ];
    for (done, damage) in damages.into_iter().enumerate() {
        damage();
        let (supervisor, mut operator) = scene.run().await;
        assert_eq!(paths(&mut operator, "heron").await, ["MEMORY.md"], "{done}");
        assert_eq!(scene.log().matches("so it is rebuilt").count(), done);
        supervisor.terminate().await;
    }
}

#[tokio::test]
async fn links_lead_nowhere_but_extra_paths_do() {
    let extra = json!(["~/shared", "docs", "swapped/in", {"path": "../../team", "pattern": "runbooks/**/*.md"}, "~/via", "dcos"]);
    let scene = Scene::new(json!({"memory": {"search": {"extraPaths": extra}}})).await;
    let (secret, inside) = (scene.write("outside/in/secret.md", "walrus secret"), |name| scene.workspace.join(name));
    note(&scene, "memory/plain.md", "walrus plain");
    note(&scene, "elsewhere.md", "walrus linked");
    note(&scene, "docs/guide.md", "walrus guide");
    scene.write("volume/shared.md", "walrus shared");
    scene.write("home/team/runbooks/a/restart.md", "walrus restart");
    scene.write("home/team/other.md", "walrus other");
    symlink(scene.root.join("volume"), scene.home.join("shared")).unwrap();
    symlink("elsewhere.md", inside("MEMORY.md")).unwrap();
    symlink(&secret, inside("memory/soft.md")).unwrap();
    symlink(scene.root.join("outside"), inside("memory/folder")).unwrap();
    symlink(scene.root.join("outside"), inside("swapped")).unwrap();
    symlink(inside("swapped"), scene.home.join("via")).unwrap();
    fs::hard_link(scene.write("outside/hard.md", "walrus secret"), inside("memory/hard.md")).unwrap();
    nix::unistd::mkfifo(&inside("memory/pipe.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    note(&scene, "memory/huge.md", vec![b'x'; 9 << 20]);
    let (_supervisor, mut operator) = scene.run().await;

    let mut found = paths(&mut operator, "walrus").await;
    found.sort();
    let at_home = |name| scene.home.join(name).to_str().unwrap().to_owned();
    let (shared, restart) = (at_home("shared/shared.md"), at_home("team/runbooks/a/restart.md"));
    assert_eq!(found, [&*shared, &restart, "MEMORY.md", "docs/guide.md", "memory/plain.md"]);
    let status = scene.cli(&["memory", "status"]).await.ok();
    for left_out in
        ["soft.md: it leads outside", "hard.md: it has a second", "pipe.md: it is not", "8 MiB", "swapped/in: it leads"]
    {
        assert_has(&status, left_out);
    }
    assert_has(&status, "dcos: there is no such file or folder");
    assert_lacks(&status, "USER.md");
    let mut get = async |path: &str| operator.ask(&format!("CALL: memory_get {}", json!({"path": path}))).await;
    assert_has(get(&shared).await, "walrus shared");
    for path in
        ["memory/soft.md", "memory/hard.md", "memory/folder/in/secret.md", "../openclaw.json", secret.to_str().unwrap()]
    {
        let answer = get(path).await;
        assert!(answer.contains("cannot read") || answer.contains("is not in memory"), "{answer}");
        assert_lacks(answer, "walrus");
    }
}
