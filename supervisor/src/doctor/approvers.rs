//! Whether an approval can reach a person who may answer it.

use openclaw_channels::Sender;
use openclaw_channels::config::DmPolicy;
use openclaw_node::doctor::Finding;
use openclaw_policies::{ApprovalsFile, Ask, CommandPolicy, Security};
use serde_json::Value;

use crate::chats::{self, AccountId, Address, cards};
use crate::config::{Agent, Settings};

/// `status` is the running supervisor's.
pub fn check(settings: &Settings, grants: &ApprovalsFile, status: Option<&Value>) -> Vec<Finding> {
    let asks = |agent| {
        let policy = policy(settings, agent, grants);
        policy.ask() != Ask::Off && policy.security() != Security::Deny
    };
    let mut findings = accounts(settings);
    let (down, up): (Vec<_>, Vec<_>) =
        cards::addresses(settings).into_iter().map(describe).partition(|(account, _)| is_down(status, account));
    let names = |routes: &[(AccountId, String)]| routes.iter().map(|(_, name)| &**name).collect::<Vec<_>>().join(", ");
    findings.extend((!up.is_empty()).then(|| Finding::ok(format!("Approvals go to {}.", names(&up)))));
    if !down.is_empty() {
        let (message, fix) = (format!("Approvals cannot reach {}.", names(&down)), "Mend that channel.");
        findings.push(if up.is_empty() { Finding::error(message, fix) } else { Finding::warning(message, fix) });
    } else if up.is_empty() && settings.agents.values().any(asks) {
        findings.push(Finding::warning(
            "No approval reaches a chat. Unless you watch the terminal or the web page, it expires unanswered.",
            "Connect a channel and pair its owner: openclaw-supervisor onboard",
        ));
    } else if up.is_empty() {
        findings.push(Finding::info("No agent asks about commands, and no approval reaches a chat."));
    }
    findings
}

/// What keeps an account's people from approving, or its owners from talking.
pub fn accounts(settings: &Settings) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (id, account) in &settings.chats.accounts {
        let (channel, own) = (&id.channel, &account.settings);
        if own.exec_approvals.enabled && chats::approvers(settings, account).0.is_empty() {
            findings.push(Finding::warning(
                format!("Nobody on {id} may approve a command."),
                format!("Pair its owner: openclaw-supervisor onboard --channel {channel} --owner ID"),
            ));
        }
        let owners = chats::owners(settings, channel).0.into_iter().filter(|owner| owner != "*");
        let is_shut_out = |owner: &String| !own.allow_from.admits(&Sender { id: owner.clone(), ..Sender::default() });
        if matches!(own.dm_policy, DmPolicy::Allowlist | DmPolicy::Open) {
            findings.extend(owners.filter(is_shut_out).map(|owner| {
                let fix = format!("Add \"{owner}\" to channels.{channel}.allowFrom.");
                Finding::warning(format!("The owner {owner} can approve on {id}, but not write to the agent."), fix)
            }));
        }
    }
    findings
}

pub(super) fn policy(settings: &Settings, agent: &Agent, grants: &ApprovalsFile) -> CommandPolicy {
    let (global, own) = (&settings.config.tools.exec, &agent.entry.tools.exec);
    CommandPolicy::new(global, Some(own), grants, &agent.id, &settings.home.user)
}

fn describe(address: Address) -> (AccountId, String) {
    let (account, place) = match address {
        Address::Chat(route) => (route.account(), format!("the chat {}", route.chat.id)),
        Address::Person(account, id) => (account, id),
    };
    let name = format!("{place} on {account}");
    (account, name)
}

fn is_down(status: Option<&Value>, id: &AccountId) -> bool {
    let mut accounts = status.and_then(|status| status["channels"].as_array()).into_iter().flatten();
    accounts.any(|it| it["channel"] == id.channel && it["accountId"] == id.account && it["state"] == "unhealthy")
}
