//! A node's browsers, offered to its supervisor under the node's own settings.

use std::sync::Arc;

use async_trait::async_trait;
use openclaw_protocol::mux::Incoming;
use openclaw_protocol::node::NodeError;
use serde_json::{Value, json};

use super::remote::{self, CALL, Order};
use super::{Browsers, Outcome, Request, Setup, text};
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
        let (Order { session, session_key, request, narrowing }, config) = (order, self.host.config());
        let entry = json!({"event": "browser", "sessionKey": session_key, "action": request.summary()});
        service::audit(&self.host, entry);
        let setup = Setup { settings: config.browser.clone(), sandbox: config.sandbox.clone(), narrowing };
        self.browsers.call(&session, setup, &request, gate.filter(|_| service::takes_approvals(&self.host))).await
    }
}

#[async_trait]
impl Capability for Service {
    fn commands(&self) -> Vec<&'static str> {
        self.host.config().browser.program(&self.host.machine).map(|_| CALL).into_iter().collect()
    }

    async fn invoke(&self, call: Call) -> Result<Value, NodeError> {
        let session_key = text(&call.params["sessionKey"]).to_owned();
        let request = Request::parse(call.params.clone()).map_err(NodeError::invalid)?;
        let order = Order { session: format!("invoke:{session_key}"), session_key, request, narrowing: <_>::default() };
        let outcome = tokio::time::timeout_at(call.deadline, call.cancel.run_until_cancelled(self.call(order, None)));
        let outcome = outcome.await.ok().flatten().ok_or_else(|| NodeError::new("TIMEOUT", "it was cut off"))?;
        outcome.error().map_or_else(|| Ok(json!(outcome)), |error| Err(NodeError::unavailable(error)))
    }

    fn streams(&self) -> &'static [&'static str] {
        &[CALL]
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
