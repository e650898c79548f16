//! Tables of commands and the verdicts that they should get. The expected values are model-labelled.

use openclaw_policies::{ApprovalsFile, CommandPolicy, Decision, Rule};
use serde_json::{Value, json};

use crate::machine::{approvals, check, policy};

/// Sixteen programs by path, the default safe bins, and no shipped allowlist.
fn sixteen_programs() -> CommandPolicy {
    sixteen_programs_in("/usr/bin/")
}

fn sixteen_programs_in(folder: &str) -> CommandPolicy {
    let names = "ls cat echo grep git find sed awk tar sort xargs env timeout nice python3 bash";
    let entries = names.split(' ').map(|name| json!({ "pattern": format!("{folder}{name}") })).collect();
    policy(json!({ "security": "allowlist", "ask": "on-miss", "builtinAllowlist": false }), &approvals(entries))
}

fn assert_all(policy: &CommandPolicy, rows: impl Iterator<Item = (Decision, String)>) {
    let (mut wrong, mut count) = (Vec::new(), 0);
    for (expected, command) in rows {
        let verdict = check(policy, &command);
        count += 1;
        if verdict.decision != expected {
            wrong.push(format!("{command:?}: expected {expected:?}, got {:?}: {}", verdict.decision, verdict.reason));
        }
    }
    assert!(count > 0);
    assert!(wrong.is_empty(), "{} of {count} are wrong:\n{}", wrong.len(), wrong.join("\n"));
}

/// A row is a verdict, blanks and a command, in which `⏎` is a newline, `⇥` a tab and `␍` a carriage return.
fn rows(table: &str) -> impl Iterator<Item = (Decision, String)> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (expected, command) = line.split_once(' ').unwrap();
        let command = command.trim_start_matches(' ').replace('⏎', "\n").replace('⇥', "\t").replace('␍', "\r");
        (serde_json::from_value(json!(expected)).unwrap(), command)
    })
}

#[test]
fn regression_cases() {
    let cases = include_str!("../cases/exec-policy.jsonl").lines().map(|line| {
        let case: Value = serde_json::from_str(line).unwrap();
        (serde_json::from_value(case["expect"].clone()).unwrap(), case["command"].as_str().unwrap().to_owned())
    });
    assert_all(&sixteen_programs(), cases.clone());
    assert_all(&sixteen_programs_in(""), cases);
}

#[test]
fn shell_syntax() {
    assert_all(&sixteen_programs(), rows(include_str!("../cases/shell.txt")));
}

#[test]
fn programs_that_start_others() {
    assert_all(&sixteen_programs(), rows(include_str!("../cases/programs.txt")));
}

#[test]
fn shipped_allowlist() {
    assert_all(&policy(json!({}), &ApprovalsFile::default()), rows(include_str!("../cases/shipped.txt")));
}

#[test]
fn rules_in_full_mode() {
    let exec = json!({
        "security": "full",
        "deny": ["git push --force", "rm -rf /", "git reset --hard", "terraform destroy", "mkfs*", "find -delete"],
        "alwaysAsk": ["git push", "npm publish", "sudo"],
    });
    assert_all(&policy(exec, &ApprovalsFile::default()), rows(include_str!("../cases/rules.txt")));
}

#[test]
fn a_verdict_names_its_rule_and_the_word_at_fault() {
    let policy = sixteen_programs();
    for (command, rule, word) in [
        ("ls | id", Rule::Allowlist, "id"),
        ("echo hi > marker", Rule::Redirection, "marker"),
        ("LD_PRELOAD=x ls", Rule::Variable, "LD_PRELOAD"),
        ("sort --compress-prog=id f", Rule::RunsCode, "--compress-prog=id"),
        ("tar -cf out.tar *", Rule::Expansion, "*"),
        ("head -n 5 notes.txt", Rule::SafeBin, "notes.txt"),
        ("echo ${x@P} y", Rule::Syntax, "${x@P}"),
        ("git frobnicate", Rule::RunsCode, "frobnicate"),
    ] {
        let verdict = check(&policy, command);
        assert_eq!((verdict.rule, verdict.word.as_deref()), (rule, Some(word)), "{command}");
        assert!(verdict.reason.contains(&format!("`{word}`")), "{}", verdict.reason);
    }
}

#[test]
fn a_verdict_lists_the_programs_once_each() {
    let verdict = check(&sixteen_programs(), "cd src && timeout 5 awk 1 f | /bin/cat; cat f");
    let expected = ["/usr/bin/timeout", "/usr/bin/mawk", "/usr/bin/cat"];
    assert_eq!(serde_json::to_value(&verdict).unwrap()["programs"], json!(expected));
}

#[test]
fn limits_hold_at_their_edges() {
    let policy = sixteen_programs();
    let nested = |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    let long = |bytes: usize| format!("echo {}", "a".repeat(bytes - 5));
    for within in [long(256 * 1024), "ls; ".repeat(65_536), nested("echo $(", ")", 64), nested("env ", "", 64)] {
        assert_eq!(check(&policy, &within).decision, Decision::Allow, "{}", &within[..20]);
    }
    let widening = |n| format!("v{n}=a; while ls; do v{n}=-b; ");
    let repeating_loops = (0..60).map(widening).collect::<String>() + &"ls; ".repeat(9000) + &"done; ".repeat(60);
    let forms =
        [("echo $(", ")"), ("( ", " )"), ("{ ", "; }"), ("env ", ""), ("command ", ""), ("if ls; then ", "; fi")];
    let too_deep = forms.into_iter().flat_map(|(open, close)| [nested(open, close, 65), nested(open, close, 10_000)]);
    for past in too_deep.chain([long(256 * 1024 + 1), repeating_loops]) {
        let verdict = check(&policy, &past);
        assert_eq!((verdict.decision, verdict.rule), (Decision::Ask, Rule::Limit), "{}", &past[..20]);
    }
}
