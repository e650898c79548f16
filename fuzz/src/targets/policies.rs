//! Commands and hosts, which are only judged: nothing is run or dialled.

use std::path::{Path, PathBuf};

use openclaw_policies::display::{escape, escape_bounded};
use openclaw_policies::hosts::{HostEntry, HostRules};
use openclaw_policies::senders::SenderList;
use openclaw_policies::tools::{Caller, Sender, ToolPolicy};
use openclaw_policies::{ApprovalsFile, CommandPolicy, CommandRule, Decision, Resolver, matches_wildcard};
use serde_json::{from_value, json};

use crate::glob::matches_path;
use crate::{codex, egress};

/// Every program is in `/usr/bin`, and there are no links.
struct Flat;

impl Resolver for Flat {
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        Some(Path::new("/usr/bin").join(name))
    }

    fn canonical(&self, path: &Path) -> Option<PathBuf> {
        Some(path.components().collect())
    }

    fn is_agent_writable(&self, path: &Path) -> bool {
        path.starts_with("/work")
    }
}

pub fn command(command: &str) {
    let check = |command: &str, file: &ApprovalsFile| {
        let exec = from_value(json!({ "deny": ["git push --force"] })).unwrap();
        CommandPolicy::new(&exec, None, file, "main", Path::new("/home")).check(command, Path::new("/work"), &Flat)
    };
    let mut file = ApprovalsFile::default();
    let verdict = check(command, &file);
    if verdict.decision == Decision::Allow {
        assert_ne!(check(&format!("{command}\nunlisted"), &file).decision, Decision::Allow, "the next line was lost");
    }
    if !verdict.grants.is_empty() {
        verdict.grants.iter().for_each(|grant| _ = file.add("main", grant, "id", 0));
        assert_eq!(check(command, &file).decision, Decision::Allow, "the grants do not cover the command");
    }
}

pub fn codex_shell(script: &str) {
    let Ok(command) = shlex::try_join(["/bin/bash", "-c", script]) else { return };
    assert_eq!(codex::shell::script(&command), script);
    let Ok(command) = shlex::try_join(["/bin/zsh", "-c", script]) else { return };
    assert!([script, &command].contains(&codex::shell::script(&command).as_str()));
    codex::shell::script(script);
}

/// The proxy and the policy each read hosts, and must agree.
pub fn host(authority: &str) {
    let nothing = HostRules::default();
    assert_ne!(nothing.check_name(authority, 80).decision, Decision::Allow);
    let _ = authority.parse::<HostEntry>();
    let Some(target) = egress::parse(authority) else { return };
    assert_eq!(egress::parse(&target.to_string()).as_ref(), Some(&target), "it has a second spelling");
    if target.host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()) {
        assert_eq!(nothing.check_name(&target.host, target.port).decision, Decision::Deny);
    }
    if let Ok(entry) = target.to_string().parse::<HostEntry>() {
        let listed = HostRules::from_iter([entry]);
        assert_eq!(listed.check_name(&target.host, target.port).decision, Decision::Allow);
        assert_ne!(listed.check_name(&target.host, target.port ^ 1).decision, Decision::Allow);
    }
}

pub fn card_text(text: &str) {
    let shown = escape(text);
    assert_eq!(escape(&shown), shown);
    assert!(!shown.contains(|it: char| it.is_control() && !"\n\t".contains(it) || it == '\u{202e}'));
    let short = escape_bounded(text, 30);
    assert!(short == shown || short.contains("characters not shown") && short.chars().count() < 30 + 40);

    let (pattern, rest) = super::first_line(text);
    assert!(matches_wildcard(pattern, &pattern.replace('*', rest)));
}

/// A rule, a path's pattern or a sender, and after it some text.
pub fn rule(input: &str) {
    let (written, text) = super::first_line(input);
    // Only where the shell and the rule read the same words.
    let is_plain = written.chars().all(|it| it.is_ascii_alphanumeric() || " -".contains(it));
    if written.parse::<CommandRule>().is_ok() && is_plain {
        let exec = from_value(json!({"security": "full", "ask": "off", "deny": [written]})).unwrap();
        let policy = CommandPolicy::new(&exec, None, &ApprovalsFile::default(), "main", Path::new("/home"));
        assert_ne!(
            policy.check(written, Path::new("/work"), &Flat).decision,
            Decision::Allow,
            "it misses its own text"
        );
    }

    assert!(matches_path(written, &written.replace('*', &text.replace('/', "")).replace('?', "a")));
    if matches_path(written, text) && !written.contains("**") {
        assert_eq!(written.matches('/').count(), text.matches('/').count(), "a wildcard crossed a slash");
    }

    let owners = SenderList::from_iter(["telegram:123", "*"]);
    assert!(
        !owners.names(written, text) || ["telegram", "tg"].contains(&&*written.to_ascii_lowercase()) && text == "123"
    );
}

/// The arguments of a program that has a profile among the safe ones.
pub fn safe_bin(arguments: &str) {
    let profile = json!({"maxPositional": 1, "allowedValueFlags": ["-n", "--in"], "deniedFlags": ["--in"]});
    let exec = from_value(json!({"safeBins": ["filter"], "safeBinProfiles": {"filter": profile}})).unwrap();
    let policy = CommandPolicy::new(&exec, None, &ApprovalsFile::default(), "main", Path::new("/home"));
    let words: Vec<_> = arguments.split(' ').collect();
    let Ok(command) = shlex::try_join(["filter"].into_iter().chain(words.clone())) else { return };
    if policy.check(&command, Path::new("/work"), &Flat).decision == Decision::Allow {
        let is_value = |at: usize| at > 0 && words[at - 1] == "-n";
        let free = (0..words.len()).filter(|at| !is_value(*at)).map(|at| words[at]);
        let operands: Vec<_> = free.filter(|word| *word != "-n" && !word.starts_with("-n=")).collect();
        assert!(operands.len() <= 1, "{operands:?}");
        assert!(operands.iter().all(|word| !word.contains('/') && (*word == "-" || !word.starts_with('-'))));
    }
}

/// The `argPattern` of a grant in the approvals file, and after it some arguments.
pub fn grant(input: &str) {
    let (pattern, arguments) = super::first_line(input);
    let Ok(command) = shlex::try_join(["tool"].into_iter().chain(arguments.lines())) else { return };
    let allows = |source: Option<&str>| {
        let grant = json!({"pattern": "/usr/bin/tool", "argPattern": pattern, "source": source});
        let file: ApprovalsFile = from_value(json!({"agents": {"main": {"allowlist": [grant]}}})).unwrap();
        let shown = file.grants_for("main")[0].to_string();
        let policy = CommandPolicy::new(&Default::default(), None, &file, "main", Path::new("/home"));
        assert!(shown.contains("/usr/bin/tool"));
        policy.check(&command, Path::new("/work"), &Flat).decision == Decision::Allow
    };
    allows(None);
    if allows(Some("allow-always")) && !pattern.contains(['\\', '(']) && pattern != "^" {
        let words: Vec<_> =
            pattern.strip_prefix('^').unwrap().strip_suffix('$').unwrap().split_terminator(' ').collect();
        assert_eq!(words, arguments.lines().collect::<Vec<_>>(), "it allows other arguments than it names");
    }
}

/// A key of `toolsBySender`, and after it the name that a stranger has chosen.
pub fn sender_key(input: &str) {
    let (key, name) = super::first_line(input);
    let tools = from_value(json!({"toolsBySender": {key: {"deny": ["read"]}}})).unwrap();
    let sender = Sender { channel: "irc", id: "17", name: Some(name), ..Sender::default() };
    let caller = Caller { owner: true, model: "p/m", sender: Some(sender), group: None, depth: 0, max_depth: 1 };
    let applies = ToolPolicy::new(&tools, None, &caller).check("read").decision == Decision::Deny;
    let is_by_id = ["*", "17", "id:17", "channel:irc:17"].contains(&key.to_ascii_lowercase().as_str());
    assert!(!applies || is_by_id || key.starts_with("name:"), "a name passed for an id");
    assert!(applies || key != format!("name:{name}"));
}
