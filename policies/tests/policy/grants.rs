//! Allowlist entries, allow-always and the approvals file.

use std::path::Path;

use openclaw_policies::Decision::{Allow, Ask};
use openclaw_policies::{ApprovalsFile, Decision, Grant};
use serde_json::{Value, json};

use crate::machine::{Machine, approvals, check, policy};

fn decide(allowlist: Value, command: &str) -> Decision {
    check(&policy(json!({ "builtinAllowlist": false }), &approvals(allowlist)), command).decision
}

#[test]
fn allow_always_stores_the_narrowest_useful_rule() {
    // The command, its grants as the card shows them, what else then passes, and what still asks.
    type List = &'static [&'static str];
    #[rustfmt::skip]
    let rows: &[(&str, List, List, List)] = &[
        ("cargo test --lib x", &["/usr/bin/cargo test …"], &["cargo test", "cd sub && cargo test -q"],
            &["cargo publish", "cargo testx", "cargo 'test x'", "cargo test --config x"]),
        ("bash -lc 'timeout 60 cargo build 2>&1 | tail'", &["/usr/bin/cargo build …"], &["cargo build --release"],
            &["bash -c 'rm x'", "bash x.sh"]),
        ("git add . && git commit -m x", &["/usr/bin/git add …", "/usr/bin/git commit …"], &["git commit --amend"],
            &["git push", "git -c core.editor=x commit"]),
        ("git push origin main", &["/usr/bin/git push origin main (in /work/app)"], &[],
            &["git push origin main --force", "cd /tmp && git push origin main", "git push 'origin main'"]),
        ("npm run build -- -w", &["/usr/bin/npm run build …"], &["npm run build"], &["npm run deploy", "npm run"]),
        ("python3 tool.py a", &["/usr/bin/python3 tool.py … (in /work/app)"], &["python3 tool.py", "python3 tool.py -c $x"],
            &["python3 other.py", "python3 toolxpy", "python3 'tool.py x'", "python3 -c 1", "python3", "cd a && python3 tool.py",
              "cd a; python3 tool.py", "for d in a; do python3 tool.py; cd a; done", "env -C a python3 tool.py"]),
        ("cd sub && python3 -u 'my tool.py'", &["/usr/bin/python3 -u 'my tool.py' … (in /work/app/sub)"], &[],
            &["cd sub && python3 -u my tool.py"]),
        ("python3 -m pytest -x", &["/usr/bin/python3 -m pytest … (in /work/app)"], &["python3 -m pytest tests"], &["python3 -m pip"]),
        ("python3 -m pip list", &["/usr/bin/python3 -m pip list (in /work/app)"], &[], &["python3 -m pip install x"]),
        ("bash /opt/x.sh", &["/usr/bin/bash /opt/x.sh …"], &["cd a; bash /opt/x.sh 1"], &["bash y.sh", "bash"]),
        ("rm -rf build; rm -rf build", &["/usr/bin/rm -rf build (in /work/app)"], &[], &["rm -rf build src", "rm -rf"]),
        ("touch '' 'a.*' 'x\\x20$'", &["/usr/bin/touch '' 'a.*' \"x\\\\x20\"'$' (in /work/app)"], &[], &["touch 'a.*'"]),
        ("make", &["/usr/bin/make (in /work/app)"], &[], &["make ''", "make install"]),
        ("./build.sh", &["/work/app/build.sh (in /work/app)"], &["/work/app/build.sh"], &["./build.sh x"]),
        ("pytest -q", &["/work/app/.venv/bin/pytest …"], &["pytest"], &["tac"]),
        ("npx tsc", &["/usr/bin/npx tsc (in /work/app)"], &[], &["npx other", "tsc"]),
        ("nohup make", &["/usr/bin/nohup make (in /work/app)", "/usr/bin/make (in /work/app)"], &[], &["nohup rm x"]),
    ];
    for (command, shown, passes, asks) in rows {
        let mut file = ApprovalsFile::default();
        let verdict = check(&policy(json!({}), &file), command);
        assert_eq!(verdict.grants.iter().map(Grant::to_string).collect::<Vec<_>>(), *shown, "{command}");
        verdict.grants.iter().for_each(|grant| assert!(file.add("main", grant, "id", 1)));
        let stored = serde_json::from_str(&serde_json::to_string(&file).unwrap()).unwrap();
        let after = policy(json!({}), &stored);
        passes
            .iter()
            .chain([command])
            .for_each(|command| assert_eq!(check(&after, command).decision, Allow, "{command}"));
        asks.iter().for_each(|command| assert_eq!(check(&after, command).decision, Ask, "{command}"));
    }
}

#[test]
fn allow_always_is_not_offered_where_no_rule_would_do() {
    let rules = json!({ "alwaysAsk": ["git push"] });
    let commands =
        ["git push", "make; git push", "bash", "python3", "python3 -c 1", "sh -c \"$x\"", "make > log", "rm ./*.o"];
    for command in commands.into_iter().chain([
        "FOO=1 make",
        "make; missing",
        "'make '",
        "'m*'",
        "cd \"$d\" && make",
        "ls | xargs rm",
    ]) {
        let verdict = check(&policy(rules.clone(), &ApprovalsFile::default()), command);
        assert_eq!((verdict.decision, verdict.grants), (Ask, vec![]), "{command}");
    }
    assert_eq!(check(&policy(json!({ "ask": "always" }), &ApprovalsFile::default()), "make").grants, []);
}

#[test]
fn patterns_match_the_program_and_never_one_that_the_agent_planted() {
    for (pattern, command, expected) in [
        ("make", "make x", Allow),
        ("make", "./make", Ask),
        ("make", "/usr/bin/make", Allow),
        ("make", "/opt/bin/make", Ask),
        ("make", "./system/make", Ask),
        ("ma*", "make", Allow),
        ("tac", "tac", Ask),
        ("planted", "planted", Ask),
        ("*", "make", Allow),
        ("*", "./tool", Ask),
        ("/usr/bin/mawk", "awk 1", Allow),
        ("/usr/*/m?ke", "make", Allow),
        ("/usr/*", "make", Ask),
        ("/usr/**", "make", Allow),
        ("/usr/**", "/usr/../tmp/make", Ask),
        ("/usr/**", "./system/make", Ask),
        ("/work/app/**", "./keys/../x", Ask),
        ("/work/app/*.sh", "./build.sh", Allow),
        ("~/bin/*", "mine", Allow),
        ("/usr/bin/make", "make $target", Ask),
        ("/usr/bin/rm", "rm $file", Allow),
    ] {
        assert_eq!(decide(json!([{ "pattern": pattern }]), command), expected, "{pattern} for {command}");
    }
}

#[test]
fn arg_patterns_are_regular_expressions_on_known_arguments() {
    let entry = |args: &str| json!([{ "pattern": "/usr/bin/python3", "argPattern": args }]);
    assert_eq!(decide(entry(r"^safe\.py( -\w)?$"), "python3 safe.py -v"), Allow);
    assert_eq!(decide(entry(r"^safe\.py( -\w)?$"), "python3 safe.py x"), Ask);
    assert_eq!(decide(entry(r"^safe\.py"), "python3 safe.py $x"), Ask);
    assert_eq!(decide(entry(".*"), "python3 -c 1"), Ask);
    assert_eq!(decide(entry("(?!x)"), "python3 safe.py"), Ask);
    assert_eq!(decide(json!([{ "pattern": "/usr/bin/make", "source": "allow-always" }]), "make"), Ask);
}

#[test]
fn a_hashed_grant_binds_the_folder_and_the_arguments() {
    // Made by OpenClaw 2026.9.6 for `touch é 'a b'` in /work/app.
    let hash = "sha256:cwd-argv:v1:03e5b3123c017ed58099699652d2b604a026254a077e028d5bd322f83372da23";
    let file = approvals(json!([{ "pattern": "/usr/bin/touch", "argPattern": hash, "source": "allow-always" }]));
    let policy = policy(json!({}), &file);
    for (command, cwd, expected) in [
        ("touch é 'a b'", "/work/app", Allow),
        ("touch é a\\ b", "/srv/current", Allow),
        ("cd app && touch é 'a b'", "/work", Allow),
        ("touch é a b", "/work/app", Ask),
        ("touch é 'a b'", "/work", Ask),
        ("cd .. && touch é 'a b'", "/work/app", Ask),
    ] {
        assert_eq!(policy.check(command, Path::new(cwd), &Machine).decision, expected, "{command} in {cwd}");
    }
}

#[test]
fn the_file_keeps_all_that_it_does_not_change() {
    let text = r#"{"version":1,"socket":{"path":"p","token":"t"},"defaults":{"autoAllowSkills":false,"ask":null},"agents":{"default":{"allowlist":["/usr/bin/old",{"id":"a","pattern":"/usr/bin/make","lastUsedAt":null,"argPattern":null,"x":[1]}]},"*":{"allowlist":[{"pattern":"id"}]},"other":null}}"#;
    let mut file: ApprovalsFile = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&file).unwrap(), text);
    let patterns =
        |file: &ApprovalsFile, agent| file.grants_for(agent).into_iter().map(|grant| grant.pattern).collect::<Vec<_>>();
    assert_eq!(patterns(&file, "main"), ["/usr/bin/old", "/usr/bin/make", "id"]);
    assert_eq!(patterns(&file, "other"), ["id"]);

    assert!(!file.add("main", &Grant::program("id"), "b", 7));
    assert!(file.add("other", &Grant::program("/usr/bin/make"), "b", 7));
    assert_eq!(
        json!(file)["agents"]["other"],
        json!({ "allowlist": [{ "id": "b", "pattern": "/usr/bin/make", "lastUsedAt": 7 }] })
    );
    assert_eq!(file.grants().len(), 4);
    assert_eq!(file.revoke(Some("other"), "a"), []);
    assert_eq!(file.revoke(None, "a").len(), 1);
    assert_eq!(file.revoke(None, "/usr/bin/old").len(), 1);
    assert_eq!(patterns(&file, "main"), ["id"]);
    assert_eq!(json!(ApprovalsFile::default()), json!({ "version": 1 }));
}

#[test]
fn a_bad_file_is_refused_with_the_place() {
    for (file, message) in [
        (json!({ "version": 2 }), "version: expected 1"),
        (json!({ "agents": [] }), "agents: expected an object"),
        (json!({ "agents": { "main": [] } }), "agents.main: expected an object"),
        (json!({ "defaults": { "security": "none" } }), "defaults: unknown variant `none`"),
        (json!({ "agents": { "main": { "allowlist": {} } } }), "agents.main.allowlist: expected a list"),
        (json!({ "agents": { "main": { "allowlist": [{}] } } }), "agents.main.allowlist[0]: missing field `pattern`"),
    ] {
        let error = serde_json::from_value::<ApprovalsFile>(file).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
