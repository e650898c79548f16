//! Proves that a request to the webhook is from Teams, and from our organization.

use serde_json::{Value, json};

use super::{
    activities::{chat, event},
    api::Api,
};
use crate::{
    Press,
    web::{Address, Fields},
    webhook::{Delivery, Hook, Refusal, Reply, Request, keys::Keys, require},
};

const ISSUER: &str = "https://api.botframework.com";

pub struct Door<'a> {
    pub api: &'a Api,
    pub keys: Keys,
}

impl Hook for Door<'_> {
    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        let api = self.api;
        let token = self.keys.verify(&api.http, request.bearer(), &[ISSUER], &api.app).await?;
        let activity: Value = request.json().unwrap_or_default();
        // On the bot's other channels, such as Web Chat, a client chooses who it is.
        let is_endorsed =
            token.endorsements.is_empty() || token.endorsements.iter().any(|channel| channel == "msteams");
        require(activity["channelId"] == "msteams" && is_endorsed, "it is not from Teams")?;
        let service = api
            .connector(activity["serviceUrl"].text())
            .filter(|_| token.claims["serviceurl"] == activity["serviceUrl"]);
        let service = service.ok_or(Refusal::Forged("its serviceUrl is not the token's, or not Microsoft's"))?;
        let tenant =
            activity["channelData"]["tenant"]["id"].as_str().unwrap_or(activity["conversation"]["tenantId"].text());
        require(tenant.eq_ignore_ascii_case(&api.tenant), "it is from another organization; check tenantId")?;

        let chat = chat(&activity["conversation"]);
        api.services.set(&chat.id, Address(service));
        Ok(event(&activity, chat).into_iter().collect())
    }

    async fn notify(&mut self, _: &Request, _: &Press, notice: Option<String>) -> Option<Reply> {
        let kind = "application/vnd.microsoft.activity.message";
        Some(Reply::Json(json!({ "statusCode": 200, "type": kind, "value": notice.unwrap_or_default() })))
    }
}
