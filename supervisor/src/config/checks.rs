//! What is wrong, or worth a warning, only in the light of other settings.

use anyhow::Result;

use super::document::Document;
use super::{AuthMode, Bind, KeyPath, ResetMode, Settings};
use crate::agents::choice;

/// Returns the warnings.
pub fn run(settings: &Settings, document: &Document) -> Result<Vec<String>> {
    let mut report = Report { document, warnings: Vec::new() };
    report.gateway(settings)?;
    report.agents(settings)?;
    report.sessions(settings)?;
    report.targets(settings);
    let parts = [
        crate::hooks::warnings,
        crate::mcp::warnings,
        crate::plugins::warnings,
        crate::media::warnings,
        crate::web::warnings,
        crate::metrics::warnings,
    ];
    for (path, remark) in parts.into_iter().flat_map(|warnings| warnings(settings)) {
        report.warn(&path, &remark);
    }
    if settings.config.approvals.exec.is_filtered() {
        let remark = "agentFilter and sessionFilter are not supported, so its targets get no cards";
        report.warn(&KeyPath::dotted("approvals.exec"), remark);
    }
    Ok(report.warnings)
}

struct Report<'a> {
    document: &'a Document,
    warnings: Vec<String>,
}

impl Report<'_> {
    fn require(&self, holds: bool, path: &str, problem: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.document.error(&KeyPath::dotted(path), problem)) }
    }

    fn warn(&mut self, path: &KeyPath, remark: &str) {
        self.warnings.push(self.document.remark(path, remark));
    }

    fn gateway(&mut self, settings: &Settings) -> Result<()> {
        let gateway = &settings.config.gateway;
        let auth = &gateway.auth;
        let blank = auth.secret().is_some_and(|secret| secret.expose().trim().is_empty());
        self.require(!blank, "gateway.auth", "the token or password is empty; give one, or remove the key")?;
        let has_host = gateway.bind != Bind::Custom || gateway.custom_bind_host.is_some();
        self.require(has_host, "gateway.bind", "\"custom\" needs an address in gateway.customBindHost")?;
        match auth.mode() {
            AuthMode::Token => {}
            AuthMode::Password => {
                let given = auth.password.is_some() || settings.unusable(&KeyPath::dotted("gateway.auth")).is_some();
                self.require(given, "gateway.auth.mode", "needs gateway.auth.password, or OPENCLAW_GATEWAY_PASSWORD")?;
            }
            AuthMode::TrustedProxy => {
                let complete = auth.trusted_proxy.user_header.is_some() && !gateway.trusted_proxies.is_empty();
                let problem = "needs gateway.trustedProxies and gateway.auth.trustedProxy.userHeader";
                self.require(complete, "gateway.auth.mode", problem)?;
            }
            AuthMode::None => {
                let problem = "\"none\" is for loopback only; set gateway.bind to \"loopback\", or use a token";
                self.require(gateway.address().is_loopback(), "gateway.auth.mode", problem)?;
            }
        }
        if gateway.roles.is_some() {
            let remark = "not supported, so a trusted proxy's users stay out; use gateway.auth.identityScopes instead";
            self.warn(&KeyPath::dotted("gateway.roles"), remark);
        }
        if gateway.bind == Bind::Tailnet {
            let remark = "not supported, so the gateway stays on loopback; use \"custom\" with gateway.customBindHost";
            self.warn(&KeyPath::dotted("gateway.bind"), remark);
        }
        Ok(())
    }

    fn agents(&mut self, settings: &Settings) -> Result<()> {
        for agent in settings.agents.values() {
            if let Some(model) = &agent.model
                && let Err(problem) = choice::named(settings, agent, model)
                && !self.warnings.iter().chain(&settings.warnings).any(|warning| warning.ends_with(&problem))
            {
                let owner = if agent.entry.model.primary.is_some() {
                    agent.path.clone()
                } else {
                    KeyPath::dotted("agents.defaults")
                };
                self.warn(&owner.child("model"), &problem);
            }
            for problem in agent.fallbacks.iter().filter_map(|name| choice::named(settings, agent, name).err()) {
                let is_own = agent.entry.model.fallbacks.is_some();
                let owner = if is_own { agent.path.clone() } else { KeyPath::dotted("agents.defaults") };
                if !self.warnings.iter().chain(&settings.warnings).any(|warning| warning.ends_with(&problem)) {
                    self.warn(&owner.child("model").child("fallbacks"), &problem);
                }
            }
            let nested = settings.default_agent().workspace.join(&agent.id);
            if agent.entry.workspace.is_none()
                && agent != settings.default_agent()
                && nested.join("AGENTS.md").is_file()
            {
                let (ours, theirs) = (agent.workspace.display(), nested.display());
                self.warn(
                    &agent.path,
                    &format!("works in {ours}; to keep OpenClaw's {theirs}, name that as its workspace"),
                );
            }
        }
        for (index, binding) in settings.config.bindings.iter().enumerate() {
            let path = KeyPath::dotted("bindings").child(index).child("agentId");
            settings.agent(&binding.agent_id).map_err(|unknown| self.document.error(&path, unknown))?;
        }
        Ok(())
    }

    fn targets(&mut self, settings: &Settings) {
        for (index, target) in settings.config.approvals.exec.targets().iter().enumerate() {
            if let Err(problem) = settings.chats.resolve(target) {
                self.warn(
                    &KeyPath::dotted("approvals.exec.targets").child(index),
                    &format!("gets no cards: {problem}"),
                );
            }
        }
    }

    fn sessions(&self, settings: &Settings) -> Result<()> {
        let session = &settings.config.session;
        let lacks_minutes = session.reset.is_some_and(|reset| {
            reset.mode == Some(ResetMode::Idle) && reset.idle_minutes.or(session.idle_minutes).is_none()
        });
        self.require(!lacks_minutes, "session.reset.mode", "\"idle\" needs session.reset.idleMinutes")
    }
}
