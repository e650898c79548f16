//! The two ways to reach signal-cli: as our child, or as a daemon that its owner runs.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    Error, Inbox,
    plugin::Failure,
    program::Program,
    web::{Address, Fields, Http, body, patiently, understand},
};

const LONGEST_EVENT: usize = 1 << 20;
/// A file comes in an answer, as Base64.
const LARGEST_ANSWER: u64 = 32 << 20;
const IO_ERROR: i64 = -3;
const RATE_LIMIT: i64 = -5;
const INTERNAL_ERROR: i64 = -32603;
const USUAL_WAIT: Duration = Duration::from_secs(60);

pub enum Transport {
    Child(Box<Program>),
    Daemon { http: Box<Http>, root: Address, number: String },
}

impl Transport {
    pub async fn call(&self, method: &str, mut params: Value) -> Result<Value, Error> {
        let outcome = match self {
            Self::Child(program) => program.call(method, params).await?,
            Self::Daemon { http, root, number } => {
                params["account"] = json!(number);
                let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
                let request = http.request(Method::POST, root.join(["api", "v1", "rpc"])).await?.json(&call);
                let bytes = body(request.send().await?, LARGEST_ANSWER).await?;
                let strange = |_| Error::passing("the answer is not signal-cli's; check transport.url");
                let mut answer = serde_json::from_slice::<serde_json::Map<_, _>>(&bytes).map_err(strange)?;
                match answer.remove("error") {
                    Some(failure) => Err(serde_json::from_value(failure).map_err(strange)?),
                    None => Ok(answer.remove("result").unwrap_or_default()),
                }
            }
        };
        outcome.map_err(sorted)
    }

    /// Gives `hear` each object that holds an envelope, until the link or `watch` ends.
    pub async fn receive<F>(
        &self,
        host: &dyn Inbox,
        watch: impl Future<Output = Error>,
        hear: impl Fn(Value) -> F,
    ) -> Error
    where
        F: Future<Output = Result<(), Error>>,
    {
        let (http, root, number) = match self {
            Self::Child(program) => return program.run(host, watch, |notification| hear(notification.params)).await,
            Self::Daemon { http, root, number } => (http, root, number),
        };
        let open = async {
            let request = http.request(Method::GET, root.join(["api", "v1", "events"])).await?;
            Ok(request.query(&[("account", number)]).send().await?)
        };
        let response = match patiently(open).await {
            Ok(response) if response.status().is_success() => response,
            Ok(refusal) => {
                let status = refusal.status();
                return Error::passing(format_args!("signal-cli answered {status}; check account and transport.url"));
            }
            Err(error) => return error.repeatable(),
        };
        let events = async {
            let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
            let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_EVENT));
            while let Some(Ok(line)) = lines.next().await {
                if let Some(received) = line.strip_prefix("data:").and_then(understand::<Value>)
                    && received["account"].as_str().is_none_or(|account| account == number)
                    && let Err(error) = hear(received).await
                {
                    return error;
                }
            }
            Error::passing("signal-cli closed its stream of events")
        };
        tokio::select! {
            error = events => error,
            error = watch => error,
        }
    }
}

/// A send that reached nobody lists what happened for each recipient.
fn sorted(Failure { code, message, data }: Failure) -> Error {
    let results = data["response"]["results"].items();
    let find = |kind: &str| results.iter().find(|result| result["type"] == kind);
    let message = format!("signal-cli: {message} {}", results.first().map_or("", |result| result["type"].text()));
    let limited = find("RATE_LIMIT_FAILURE");
    if code == RATE_LIMIT || limited.is_some() {
        let seconds = limited.and_then(|result| result["retryAfterSeconds"].as_u64());
        Error::rate_limited(seconds.map_or(USUAL_WAIT, Duration::from_secs))
    } else if matches!(code, IO_ERROR | INTERNAL_ERROR) || find("NETWORK_FAILURE").is_some() {
        Error::passing(message)
    } else {
        Error::permanent(message)
    }
}
