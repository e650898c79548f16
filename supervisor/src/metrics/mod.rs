//! What the supervisor counts and times: for Prometheus to fetch, and for OpenTelemetry to be sent.
//!
//! Nothing that anyone said or ran gets in here, only names from the config and of tools.

mod catalogue;
mod gauges;
pub mod otlp;
pub mod prometheus;
mod record;
mod registry;
mod settings;
mod spans;

use std::sync::Arc;

use anyhow::Result;
pub use record::{began, called, concluded, decided, received, settled, spent};
use registry::Readings;
pub use settings::{Diagnostics, warnings};

use crate::app::App;

/// Every metric as it stands now.
async fn read(app: &Arc<App>) -> Result<Readings> {
    let measured = app.clone();
    app.store.run(move |tx| gauges::added_to(registry::counted().clone(), &measured, tx)).await
}
