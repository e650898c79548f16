//! The gateway's methods, as one jsonrpsee module. Each is registered with the scope that it needs.

mod approvals;
mod channels;
mod chat;
mod config;
mod cron;
mod devices;
mod editors;
mod grants;
mod invites;
mod mcp;
mod memory;
mod models;
mod nodes;
mod operating;
mod page;
mod plugins;
mod processes;
mod secrets;
mod sessions;
mod skills;
mod system;
mod talk;
mod tasks;
mod usage;

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use jsonrpsee::types::{ErrorCode as RpcCode, ErrorObject, ErrorObjectOwned, Id, Params};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, MethodResponse, RpcModule};
use openclaw_policies::scopes::Scope;
use openclaw_protocol::{ErrorCode, WireError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Caller;
use crate::app::App;
use crate::redact;
use crate::store::Tx;

pub struct Methods(RpcModule<App>);

type Answer = BoxFuture<'static, Result<Value>>;
/// Takes a method's parameters. Its type is erased, so that all methods share the code around it.
type Start = Arc<dyn Fn(Call, Value) -> Result<Answer, WireError> + Send + Sync>;

/// Sends a response ahead of the final one, on a front that can.
#[derive(Clone)]
pub struct Interim(pub Arc<dyn Fn(Value) + Send + Sync>);

/// What a method gets besides its parameters.
struct Call {
    app: Arc<App>,
    caller: Caller,
    interim: Option<Interim>,
}

/// For a method that takes none. Keys that we do not know are always ignored.
#[derive(Deserialize)]
struct NoParams {}

impl Methods {
    pub fn new(app: Arc<App>) -> Self {
        let mut methods = Self(RpcModule::from_arc(app));
        for register in [
            system::register,
            chat::register,
            secrets::register,
            sessions::register,
            approvals::register,
            grants::register,
            devices::register,
            channels::register,
            nodes::register,
            invites::register,
            editors::register,
            mcp::register,
            models::register,
            memory::register,
            skills::register,
            plugins::register,
            cron::register,
            talk::register,
            tasks::register,
            usage::register,
            page::register,
            config::register,
            operating::register,
            processes::register,
        ] {
            register(&mut methods);
        }
        methods
    }

    pub fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.0.method_names().chain(crate::nodes::NODE_METHODS).collect();
        names.sort_unstable();
        names
    }

    /// Returns a JSON-RPC response without its id.
    pub async fn call_raw(
        &self,
        caller: Caller,
        interim: Option<Interim>,
        method: &str,
        params: &Value,
    ) -> Box<RawValue> {
        let Some(MethodCallback::Async(callback)) = self.0.method(method) else {
            let unknown =
                to_rpc_error(WireError::invalid(format!("unknown method: {method}")), RpcCode::MethodNotFound);
            return MethodResponse::error(Id::Null, unknown).into_json();
        };
        let mut extensions = Extensions::new();
        extensions.insert((caller, interim));
        let params = (!params.is_null()).then(|| params.to_string());
        callback(Id::Null, Params::new(params.as_deref()).into_owned(), ConnectionId(0), usize::MAX, extensions)
            .await
            .into_json()
    }

    pub async fn call(
        &self,
        caller: Caller,
        interim: Option<Interim>,
        method: &str,
        params: &Value,
    ) -> Result<Value, WireError> {
        let response = self.call_raw(caller, interim, method, params).await;
        let mut response: Value = serde_json::from_str(response.get()).map_err(|error| fault(error.into()))?;
        match response.get_mut("error") {
            None => Ok(response["result"].take()),
            Some(error) => {
                Err(WireError::deserialize(&error["data"])
                    .unwrap_or_else(|_| WireError::unavailable(error.to_string())))
            }
        }
    }

    fn add<P, F>(&mut self, name: &'static str, scope: Scope, handler: fn(Call, P) -> F)
    where
        P: DeserializeOwned + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.register(name, scope, Arc::new(move |call, params| Ok(Box::pin(handler(call, parse(name, params)?)))));
    }

    /// For a method that is all one transaction.
    fn add_tx<P>(&mut self, name: &'static str, scope: Scope, handler: fn(&Call, &Tx, P) -> Result<Value>)
    where
        P: DeserializeOwned + Send + 'static,
    {
        let start = move |call: Call, params| -> Result<Answer, _> {
            let (params, store) = (parse(name, params)?, call.app.store.clone());
            Ok(Box::pin(async move { store.run(move |tx| handler(&call, tx, params)).await }))
        };
        self.register(name, scope, Arc::new(start));
    }

    fn register(&mut self, name: &'static str, scope: Scope, start: Start) {
        let method = move |start: Start, params: Params<'static>, app, mut extensions: Extensions| async move {
            let (caller, interim): (Caller, _) =
                extensions.remove().ok_or(ErrorObject::from(RpcCode::InternalError))?;
            crate::metrics::called(name);
            caller.require(scope).map_err(|refusal| to_rpc_error(refusal, RpcCode::InvalidRequest))?;
            let result = async {
                start(Call { app, caller, interim }, params.parse().unwrap_or_default())?.await.map_err(fault)
            };
            result.await.map_err(|error| to_rpc_error(error, RpcCode::InvalidParams))
        };
        let method = move |params, app, extensions| method(start.clone(), params, app, extensions);
        self.0.register_async_method(name, method).expect("each method has a name of its own");
    }
}

pub fn parse<P: DeserializeOwned>(method: &str, params: Value) -> Result<P, WireError> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_path_to_error::deserialize(params)
        .map_err(|error| WireError::invalid(format!("invalid {method} params: {}", redact::text(&error.to_string()))))
}

/// An error meant for the caller passes as it is. Any other is a fault of ours.
pub fn fault(error: anyhow::Error) -> WireError {
    error.downcast().unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        WireError::unavailable(redact::text(&format!("{error:#}")))
    })
}

/// OpenClaw's error travels whole in `data`. `invalid` is the code if the request itself is at fault.
pub fn to_rpc_error(error: WireError, invalid: RpcCode) -> ErrorObjectOwned {
    let code = match error.code {
        ErrorCode::InvalidRequest => invalid.code(),
        ErrorCode::Unavailable => -32000,
        ErrorCode::NotPaired | ErrorCode::Forbidden => -32001,
    };
    ErrorObject::owned(code, error.message.clone(), Some(error))
}
