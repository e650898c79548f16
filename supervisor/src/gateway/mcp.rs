//! MCP over streamable HTTP.

use std::sync::Arc;

use axum::Router;

use super::Gateway;

pub fn routes(_gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    Router::new()
}
