//! A node's browsers, offered to its supervisor under the node's own settings.

use std::sync::Arc;

use async_trait::async_trait;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::node::NodeError;
use serde_json::{Value, json};

use super::proxy::{self, PROXY, Route};
use super::remote::{self, Order, STREAM};
use super::{Browsers, Outcome, Request, Setup};
use crate::daemon::{Call, Capability, Host, Link};
use crate::{HostGate, service};

pub struct Service {
    host: Arc<Host>,
    browsers: Browsers,
}

impl Service {
    pub fn new(host: Arc<Host>) -> Self {
        Self { browsers: Browsers::new(host.machine.clone(), &host.state), host }
    }

    async fn call(&self, order: Order, gate: Option<Arc<dyn HostGate>>) -> Outcome {
        let (Order { session, session_key, request, caller }, config) = (order, self.host.config());
        let entry = json!({"event": "browser", "sessionKey": session_key, "action": request.summary()});
        service::audit(&self.host, entry);
        let setup = Setup { settings: config.browser.clone(), sandbox: config.sandbox.clone(), caller };
        self.browsers.call(&session, setup, &request, gate.filter(|_| service::takes_approvals(&self.host))).await
    }
}

#[async_trait]
impl Capability for Service {
    fn commands(&self) -> Vec<&'static str> {
        self.host.config().browser.program(&self.host.machine).map(|_| PROXY).into_iter().collect()
    }

    async fn invoke(&self, call: Call) -> Result<Value, NodeError> {
        let request = call.parse::<Route>()?.request().map_err(NodeError::invalid)?;
        let action = request.action.clone();
        let order = Order { session: PROXY.to_owned(), session_key: String::new(), request, caller: <_>::default() };
        let outcome = tokio::time::timeout_at(call.deadline, call.cancel.run_until_cancelled(self.call(order, None)));
        let outcome = outcome.await.ok().flatten().ok_or_else(|| NodeError::new("TIMEOUT", "it was cut off"))?;
        let Some(error) = outcome.error() else { return Ok(proxy::reply(&action, outcome)) };
        let blocked = outcome.report.get("blocked").map(|hosts| format!("; blocked: {hosts}"));
        Err(NodeError::unavailable(format!("{error}{}", blocked.unwrap_or_default())))
    }

    fn streams(&self) -> &'static [&'static str] {
        &[STREAM]
    }

    async fn accept(&self, _: Link, Incoming { header, stream, .. }: Incoming) {
        // Checked again, since what the supervisor checked does not bind this machine.
        let order = serde_json::from_value::<Order>(header).map_err(|error| error.to_string());
        match order.and_then(|order| Ok(Order { request: Request::parse(json!(order.request))?, ..order })) {
            Ok(order) => drop(remote::serve(stream, |gate| self.call(order, Some(gate))).await),
            Err(problem) => stream.reset(&problem),
        }
    }

    async fn stop(&self) {
        self.browsers.stop_all().await;
    }
}
