//! A request to a fake, however its arguments were encoded.

use std::collections::HashMap;

use axum::{
    Form, Json,
    body::Bytes,
    extract::{FromRequest, Multipart, Query, Request},
    http::{HeaderMap, Method},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::platforms::SharedFile;

pub struct Call {
    pub method: Method,
    /// Still percent-encoded.
    pub path: String,
    headers: HeaderMap,
    /// The JSON body, or else the query's and the form's fields as strings.
    pub arguments: Value,
    /// The query's fields, whatever the body is.
    pub query: Value,
    /// The multipart file and the name of its field.
    pub file: Option<(String, SharedFile)>,
    /// A body of any other type.
    pub bytes: Vec<u8>,
}

impl Call {
    pub(super) async fn read(request: Request) -> Result<Self, Response> {
        fn refuse(rejection: impl IntoResponse) -> Response {
            rejection.into_response()
        }

        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).map_err(refuse)?;
        let (method, path, headers) =
            (request.method().clone(), request.uri().path().into(), request.headers().clone());
        let mut call =
            Self { method, path, headers, arguments: json!(query), query: json!(query), file: None, bytes: Vec::new() };
        match call.header("content-type").split(';').next().unwrap_or_default() {
            "application/json" => call.arguments = Json::from_request(request, &()).await.map_err(refuse)?.0,
            "application/x-www-form-urlencoded" => {
                let form = Form::<HashMap<String, String>>::from_request(request, &()).await.map_err(refuse)?;
                call.arguments = json!(form.0);
            }
            "multipart/form-data" => {
                let mut parts = Multipart::from_request(request, &()).await.map_err(refuse)?;
                while let Some(part) = parts.next_field().await.map_err(refuse)? {
                    let field = part.name().unwrap_or_default().to_owned();
                    let mime = part.content_type().unwrap_or_default().to_owned();
                    match part.file_name().map(str::to_owned) {
                        None => call.arguments[field] = part.text().await.map_err(refuse)?.into(),
                        Some(name) => {
                            let bytes = part.bytes().await.map_err(refuse)?.into();
                            call.file = Some((field, SharedFile { name, mime, bytes }));
                        }
                    }
                }
            }
            _ => call.bytes = Bytes::from_request(request, &()).await.map_err(refuse)?.into(),
        }
        Ok(call)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// An argument as the text that it would be in a form; empty if it is absent.
    pub fn text(&self, name: &str) -> String {
        match self.arguments.get(name) {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }

    /// An argument that is JSON, which in a form is inside a string.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }
}
