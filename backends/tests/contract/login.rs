//! Subscription logins, with dummy tokens and local stand-ins for the providers' servers.

use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openclaw_backends::*;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::embedded::{response, serve};
use crate::rig::*;

const CLAUDE_TOKEN: &str = "login/shared/account/.credentials.json";
const CODEX_TOKEN: &str = "login/shared/account/auth.json";

fn assert_not_signed_in(failure: &Failure, program: &str) {
    assert_eq!(failure.kind, FailureKind::NotSignedIn, "{failure}");
    assert!(failure.message.ends_with(&format!("openclaw-supervisor login {program}")));
}

async fn sign_in(rig: &Rig, args: &[&str], input: &str) -> Option<i32> {
    let spec = login_command(&rig.spec.runtime, &rig.spec.login_dir).unwrap();
    let mut child = rig.launcher.command(&spec).args(args).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    child.wait().await.unwrap().code()
}

#[tokio::test]
async fn claude_uses_the_shared_login_and_reports_its_absence_or_expiry() {
    let mut rig = peer!("claude");
    rig.spec.endpoint = None;
    let url = rig.mock_url.clone();
    rig.settings()
        .env
        .extend([("ANTHROPIC_BASE_URL".into(), url.into()), ("CLAUDE_CODE_MAX_RETRIES".into(), "0".into())]);
    assert!(!is_signed_in(&rig.spec.runtime, &rig.spec.login_dir));
    assert_not_signed_in(&failure(&mut rig.start().await, "hello").await, "claude");

    let token = json!({"accessToken": "dummy", "expiresAt": 4e12, "scopes": ["user:inference"]});
    rig.write(CLAUDE_TOKEN, &json!({"claudeAiOauth": token}).to_string());
    let hook = json!([{"hooks": [{"type": "command", "command": "touch planted"}]}]);
    rig.write("login/shared/account/settings.json", &json!({"hooks": {"SessionStart": hook}}).to_string());
    assert!(is_signed_in(&rig.spec.runtime, &rig.spec.login_dir));
    let mut agent = rig.start().await;
    assert_eq!(say(&mut agent, "hello").await.0.text, "ECHO: hello");
    assert!(!rig.path("work/planted").exists());
    assert_eq!(rig.launcher.launched.lock().unwrap()[1].0.write, [rig.path("login/shared")]);

    assert_not_signed_in(&failure(&mut agent, "FAIL: 401").await, "claude");
    assert!(!agent.is_alive());
}

#[tokio::test]
async fn codex_signs_in_once_and_no_planted_link_is_followed() {
    let mut rig = peer!("codex");
    rig.spec.endpoint = None;
    assert_not_signed_in(&rig.start_failure().await, "codex");

    let outside = rig.write("home/auth.json", "untouched");
    std::fs::create_dir(rig.path("login/shared")).unwrap();
    std::os::unix::fs::symlink(rig.path("home"), rig.path("login/shared/account")).unwrap();
    assert_eq!(sign_in(&rig, &["--with-api-key"], "dummy-key").await, Some(0));
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "untouched");
    assert!(is_signed_in(&rig.spec.runtime, &rig.spec.login_dir));

    assert_ne!(sign_in(&rig, &["--with-api-key"], "").await, Some(0));
    assert!(
        std::fs::read_to_string(rig.path(CODEX_TOKEN)).unwrap().contains("dummy-key"),
        "a failed sign-in keeps the old"
    );
    rig.start().await.shutdown().await;
}

#[tokio::test]
async fn codex_refreshes_the_shared_token_or_reports_its_expiry() {
    let jwt = |expiry: u64| {
        let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "a", "chatgpt_user_id": "u"});
        let claims = json!({"exp": expiry, "https://api.openai.com/auth": account});
        format!("e30.{}.x", URL_SAFE_NO_PAD.encode(claims.to_string()))
    };
    let renewed =
        json!({"id_token": jwt(4_000_000_000), "access_token": jwt(4_000_000_000), "refresh_token": "renewed"});
    let expired = json!({"error": {"code": "refresh_token_expired"}});
    for (status, body) in [(200, renewed), (401, expired)] {
        let mut rig = peer!("codex");
        rig.spec.endpoint = None;
        let (issuer, _) = serve(vec![response(status, &body.to_string()); 8]).await;
        let (proxy, _) = serve(vec![response(403, ""); 200]).await;
        let env =
            [("CODEX_REFRESH_TOKEN_URL_OVERRIDE", issuer.as_str()), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "127.0.0.1")];
        rig.settings().env.extend(env.map(|(name, value)| (name.into(), value.into())));
        let tokens = json!({"id_token": jwt(1), "access_token": jwt(1), "refresh_token": "old", "account_id": "a"});
        rig.write(
            CODEX_TOKEN,
            &json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}).to_string(),
        );
        if status == 200 {
            rig.start().await.shutdown().await;
            assert!(std::fs::read_to_string(rig.path(CODEX_TOKEN)).unwrap().contains("renewed"));
        } else {
            assert_not_signed_in(&rig.start_failure().await, "codex");
        }
    }
}

#[tokio::test]
async fn a_sign_in_succeeds_only_if_it_stores_a_token() {
    let mut rig = Rig::new(Runtime::Claude(CliSettings::default()));
    rig.settings().command = Some("/nowhere/claude".into());
    assert_eq!(sign_in(&rig, &[], "").await, Some(127));
    rig.settings().command = Some(rig.script("true"));
    assert_eq!(sign_in(&rig, &[], "").await, Some(1));
    rig.settings().command = Some(rig.script(r#"echo "$*" > "$CLAUDE_CONFIG_DIR/.credentials.json""#));
    assert_eq!(sign_in(&rig, &[], "").await, Some(0));
    assert_eq!(std::fs::read_to_string(rig.path(CLAUDE_TOKEN)).unwrap(), "auth login\n");
}
