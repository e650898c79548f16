//! How `tools.exec`, an agent's section and the approvals file combine.

use std::path::Path;
use std::time::Duration;

use openclaw_policies::Decision::{Allow, Ask, Deny};
use openclaw_policies::{ApprovalsFile, CommandPolicy, ExecSettings, Rule, Security};
use serde_json::{Value, from_value, json};

use crate::machine::{CWD, HOME, Machine, check, policy};

fn combined(global: Value, agent: Value, file: Value) -> CommandPolicy {
    let (global, agent, file) = (from_value(global).unwrap(), from_value(agent).unwrap(), from_value(file).unwrap());
    CommandPolicy::new(&global, Some(&agent), &file, "main", Path::new(HOME))
}

#[test]
fn each_mode_decides_a_listed_an_unlisted_and_a_ruled_command() {
    for (mut exec, expected) in [
        (json!({}), [Allow, Ask, Ask, Deny, Ask]),
        (json!({ "mode": "auto" }), [Allow, Ask, Ask, Deny, Ask]),
        (json!({ "ask": "always" }), [Ask, Ask, Ask, Deny, Ask]),
        (json!({ "ask": "off" }), [Allow, Deny, Ask, Deny, Deny]),
        (json!({ "mode": "allowlist" }), [Allow, Deny, Ask, Deny, Deny]),
        (json!({ "mode": "full" }), [Allow, Allow, Ask, Deny, Ask]),
        (json!({ "security": "full", "ask": "always" }), [Ask, Ask, Ask, Deny, Ask]),
        (json!({ "mode": "full", "security": "allowlist" }), [Allow, Deny, Ask, Deny, Deny]),
        (json!({ "security": "deny" }), [Deny; 5]),
        (json!({ "security": "full", "host": "node" }), [Deny; 5]),
    ] {
        (exec["alwaysAsk"], exec["deny"]) = (json!(["git log"]), json!(["cat secret"]));
        let policy = policy(exec.clone(), &ApprovalsFile::default());
        let commands = ["ls", "make", "git log", "cat ./secret", "cat $file"];
        assert_eq!(commands.map(|command| check(&policy, command).decision), expected, "{exec}");
    }
    assert_eq!(check(&policy(json!({ "mode": "full" }), &ApprovalsFile::default()), "$x 'unclosed").decision, Allow);
}

#[test]
fn the_fallback_never_asks_and_never_outranks_a_rule() {
    for (fallback, expected) in [
        (Value::Null, [Deny, Deny, Deny, Deny]),
        (json!("allowlist"), [Allow, Deny, Deny, Deny]),
        (json!("full"), [Allow, Allow, Deny, Deny]),
    ] {
        let exec = json!({ "ask": "always", "askFallback": fallback, "alwaysAsk": ["git push"] });
        let policy = policy(exec, &ApprovalsFile::default());
        let decide = |command| policy.fallback(command, Path::new(CWD), &Machine).decision;
        assert_eq!(["ls", "make", "git push", "$x"].map(decide), expected, "{fallback}");
    }
}

#[test]
fn the_stricter_of_config_and_file_wins_and_an_absent_value_imposes_nothing() {
    let (none, full, deny) = (json!({}), json!({ "security": "full" }), json!({ "security": "deny" }));
    for (global, agent, file, expected) in [
        (&none, &none, json!({}), Security::Allowlist),
        (&full, &none, json!({}), Security::Full),
        (&none, &none, json!({ "defaults": full }), Security::Full),
        (&full, &none, json!({ "defaults": deny }), Security::Deny),
        (&deny, &none, json!({ "defaults": full }), Security::Deny),
        (&deny, &full, json!({}), Security::Full),
        (&full, &none, json!({ "defaults": deny, "agents": { "default": full } }), Security::Full),
        (&full, &none, json!({ "defaults": full, "agents": { "*": deny, "other": full } }), Security::Deny),
    ] {
        assert_eq!(
            combined(global.clone(), agent.clone(), file.clone()).security(),
            expected,
            "{global} {agent} {file}"
        );
    }
}

#[test]
fn an_agent_replaces_values_and_adds_rules() {
    let global = json!({ "deny": ["ls"], "timeoutSec": 5, "pathPrepend": ["~/bin"] });
    let policy = combined(global, json!({ "deny": ["cat"], "mode": "full" }), json!({}));
    assert_eq!(["ls", "cat", "make"].map(|command| check(&policy, command).decision), [Deny, Deny, Allow]);
    assert_eq!(policy.timeout(), Duration::from_secs(5));
    assert_eq!(policy.path_prepend(), [Path::new("/home/user/bin")]);
}

#[test]
fn env_overrides_are_judged_like_a_prefix() {
    let policy = policy(json!({}), &ApprovalsFile::default());
    let with = |name| policy.check_with_env("ls", &[(name, "x")], Path::new(CWD), &Machine);
    assert_eq!(with("NO_COLOR").decision, Allow);
    for name in ["PATH", "LD_PRELOAD", "BASH_FUNC_ls%%", "LC_A=B", ""] {
        assert_eq!((with(name).decision, with(name).rule), (Ask, Rule::Variable), "{name}");
    }
}

#[test]
fn safe_bins_can_be_chosen_and_profiled() {
    let mut exec = json!({
        "builtinAllowlist": false,
        "safeBins": ["sort", "grep", "rev", "sed", "jq", "filter", "head", "other"],
        "safeBinProfiles": {
            "filter": { "maxPositional": 1, "allowedValueFlags": ["-n", "-f"], "deniedFlags": ["-f"] },
            "head": { "maxPositional": 1 },
        },
    });
    let decide = |exec: &Value, command| check(&policy(exec.clone(), &ApprovalsFile::default()), command).decision;
    for command in ["sort -rn", "grep -i -e x", "filter -n 3 a", "other"] {
        assert_eq!(decide(&exec, command), Allow, "{command}");
    }
    let refused =
        ["wc", "sort -o x", "sort f", "grep -r -e x", "rev", "sed p", "jq", "filter a b", "filter -f x", "head f"];
    for command in refused.into_iter().chain(["other x"]) {
        assert_eq!(decide(&exec, command), Ask, "{command}");
    }
    exec["safeBinTrustedDirs"] = json!(["/usr/local/bin"]);
    assert_eq!(decide(&exec, "rev"), Allow);
}

#[test]
fn a_rule_that_could_never_match_is_an_error() {
    for rule in ["", "git 'push", "curl x | sh", "A=1 make"] {
        let error = from_value::<ExecSettings>(json!({ "deny": [rule] })).unwrap_err().to_string();
        assert!(error.contains("expected one program"), "{error}");
    }
}
