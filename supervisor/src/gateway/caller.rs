//! Who is on a connection, once that is proved.

use openclaw_policies::scopes::{Role, Scope, satisfies};
use openclaw_protocol::handshake::ClientInfo;
use openclaw_protocol::{ErrorCode, WireError};
use serde_json::json;

use crate::inbox::Origin;

#[derive(Clone)]
pub struct Caller {
    pub role: Role,
    pub scopes: Vec<Scope>,
    pub client: ClientInfo,
    pub device: Option<String>,
    /// Whom a trusted proxy vouched for.
    pub user: Option<String>,
    /// It got in by its own device token, so it does not depend on `gateway.auth`.
    pub by_device_token: bool,
    pub wants_tool_events: bool,
}

impl Caller {
    /// Whoever holds the MCP token. It can run and read, and can neither approve nor pair nor change a grant.
    pub fn mcp() -> Self {
        Self {
            role: Role::Operator,
            scopes: vec![Scope::Write],
            client: ClientInfo { id: "mcp".into(), ..ClientInfo::default() },
            device: None,
            user: None,
            by_device_token: false,
            wants_tool_events: false,
        }
    }

    pub fn has(&self, scope: Scope) -> bool {
        satisfies(self.role, &self.scopes, scope)
    }

    pub fn require(&self, scope: Scope) -> Result<(), WireError> {
        if self.role != Role::Operator {
            return Err(WireError::invalid(format!("unauthorized role: {}", name_of(&self.role))));
        }
        let name = name_of(&scope);
        let missing = || {
            WireError::new(ErrorCode::Forbidden, format!("missing scope: {name}"))
                .with_details(json!({"code": "MISSING_SCOPE", "missingScope": name, "requiredScopes": [name]}))
        };
        self.has(scope).then_some(()).ok_or_else(missing)
    }

    pub fn origin(&self) -> Origin {
        Origin::Operator { name: self.name(), may_approve: self.has(Scope::Approvals) }
    }

    /// Whether it shows a person a conversation that they can write in.
    pub fn is_chat_window(&self) -> bool {
        let is_terminal = matches!(self.client.id.as_str(), "tui" | "openclaw-tui");
        (is_terminal || crate::page::is_page(&self.client)) && self.has(Scope::Write)
    }

    /// For the audit log: what was proved, and then what the client calls itself.
    pub fn name(&self) -> String {
        let browser = self.client.display_name.as_ref().filter(|_| crate::page::is_page(&self.client));
        let client = openclaw_policies::display::escape_bounded(browser.unwrap_or(&self.client.id), 40);
        match (&self.user, &self.device) {
            (Some(user), _) => format!("user:{user} ({client})"),
            (None, Some(device)) => format!("device:{} ({client})", device.get(..12).unwrap_or(device)),
            (None, None) => format!("operator ({client})"),
        }
    }

    pub fn is_openclaw_tui(&self) -> bool {
        self.client.id == "openclaw-tui"
    }
}

/// The wire's name for a role or a scope.
pub fn name_of(value: &impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

/// Scopes that a newer client knows and we do not are left out.
pub fn known_scopes(names: &[String]) -> Vec<Scope> {
    let scopes: std::collections::BTreeSet<_> =
        names.iter().filter_map(|name| serde_json::from_value(json!(name)).ok()).collect();
    scopes.into_iter().collect()
}
