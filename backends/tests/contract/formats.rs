//! The config and transcript shapes that OpenClaw's users bring.

use openclaw_backends::*;
use serde_json::{from_value, json, to_value};

use crate::rig::Rig;

#[test]
fn transcript_messages_keep_their_shape() {
    let usage = json!({"input": 100, "output": 5, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 105});
    let call = json!({"type": "toolCall", "id": "c", "name": "exec", "arguments": {"command": "ls"}});
    let (text, image) =
        (json!({"type": "text", "text": "t"}), json!({"type": "image", "data": "AA==", "mimeType": "image/png"}));
    let messages = json!([
        {"role": "user", "content": "hello", "timestamp": 1},
        {"role": "user", "content": [text, image], "timestamp": 1},
        {"role": "assistant", "content": [call], "provider": "p", "model": "m", "stopReason": "toolUse", "usage": usage, "timestamp": 2},
        {"role": "toolResult", "toolCallId": "c", "toolName": "exec", "content": [text], "isError": false, "timestamp": 3},
    ]);
    assert_eq!(to_value(from_value::<Vec<Message>>(messages.clone()).unwrap()).unwrap(), messages);
}

#[tokio::test]
async fn an_unspoken_api_parses_and_fails_at_use() {
    let apis = "openai-chatgpt-responses google-vertex bedrock-converse-stream pi-messages";
    for api in apis.split(' ') {
        let provider: ProviderSettings =
            from_value(json!({"baseUrl": "https://a.test/v1/", "api": api, "apiKey": "hidden"})).unwrap();
        assert!(!format!("{provider:?}").contains("hidden"));
        let mut rig = Rig::new(Runtime::Embedded);
        (rig.spec.model, rig.spec.endpoint) = (Some("m".into()), Some(provider.endpoint("m").unwrap()));
        assert_eq!(provider.base_url.unwrap(), "https://a.test/v1");
        let failure = rig.start_failure().await;
        assert!(failure.kind == FailureKind::Config && failure.message.contains(&format!("uses {api}.")), "{failure}");
    }
}

#[test]
fn a_wrong_value_says_what_is_expected() {
    let cases = [
        (json!({"baseUrl": "localhost:8080"}), "expected an http or https URL"),
        (json!({"api": "openai"}), "expected one of `openai-completions`"),
        (json!({"headers": {"a": "two\nlines"}}), "one-line value"),
        (json!({"timeoutSeconds": 0}), "nonzero"),
    ];
    for (config, words) in cases {
        let error = from_value::<ProviderSettings>(config).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
