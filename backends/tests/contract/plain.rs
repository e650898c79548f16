//! Plain CLIs, played by shell scripts and by the real claude and codex in their one-shot modes.

use openclaw_backends::*;
use serde_json::{Value, json};

use crate::rig::*;

/// Prints each argument in brackets, then its input.
const SHOW: &str = r#"printf '[%s]' "$@"; cat"#;

fn plain(script: &str, settings: Value) -> Rig {
    let mut rig = Rig::new(Runtime::cli("mine", serde_json::from_value(settings).unwrap()));
    rig.settings().command = Some(rig.script(script));
    rig.spec.system_prompt = "SYS".into();
    rig.spec.model = Some("m".into());
    rig
}

#[tokio::test]
async fn the_command_line_follows_the_settings() {
    let long = "x".repeat(200_000);
    let never = |mut settings: Value| {
        settings["systemPromptWhen"] = "never".into();
        settings
    };
    let cases = [
        (json!({}), "hi", "[SYS\n\nhi]".to_owned()),
        (json!({"args": ["-q"], "systemPromptArg": "-s", "input": "stdin"}), "hi", "[-q][-s][SYS]hi".into()),
        (never(json!({"modelArg": "-m", "modelAliases": {"m": "big"}})), "hi", "[-m][big][hi]".into()),
        (
            never(json!({"args": ["-p={prompt}", "-z"]})),
            "$(x) {sessionId} {prompt}",
            "[-p=$(x) {sessionId} {prompt}][-z]".into(),
        ),
        (never(json!({})), "--yolo", "[ --yolo]".into()),
        (never(json!({"maxPromptArgChars": 3})), "four", "[]four".into()),
        (never(json!({})), "a\0b", "[]a\0b".into()),
        (never(json!({})), &long, format!("[]{long}")),
    ];
    for (settings, text, expected) in cases {
        let rig = plain(SHOW, settings);
        let (end, seen) = say(&mut rig.start().await, text).await;
        assert_eq!((&end.text, &seen.streamed, seen.messages.len()), (&expected, &expected, 1));
    }
}

#[tokio::test]
async fn a_conversation_is_resumed_by_its_own_arguments_or_retold() {
    let rig = plain(SHOW, json!({"sessionArg": "--new", "resumeArgs": ["resume", "{sessionId}"]}));
    assert!(!rig.spec.runtime.needs_history());
    let mut agent = rig.start().await;
    let (end, seen) = say(&mut agent, "one").await;
    let id = seen.conversation.unwrap();
    assert_eq!(end.text, format!("[--new][{id}][SYS\n\none]"));
    assert_eq!(say(&mut agent, "two").await.0.text, format!("[resume][{id}][two]"));

    let rig = plain("cat", json!({"input": "stdin"}));
    assert!(rig.spec.runtime.needs_history());
    let history = vec![Message::user("one".into()), Message::assistant("uno")];
    let (end, seen) = drive(&mut rig.start().await, Turn { history, ..turn("two") }, Some).await;
    assert_eq!(
        end.unwrap().text,
        "SYS\n\nThe conversation so far:\nUser: one\nAssistant: uno\n\nThe user's new message:\n\ntwo"
    );
    assert_eq!(seen.conversation, None);
}

#[tokio::test]
async fn json_output_gives_the_reply_and_the_conversation() {
    let cases = [
        ("json", "a banner\n{\n \"response\": \"hi\",\n \"chat\": \"c1\"\n}", Some("c1")),
        ("json", "hi", None),
        ("json", r#"{"result":"hi","chat":"--flag"}"#, None),
        (
            "jsonl",
            r#"{"chat":"c2"}
               {"type":"message","role":"user","content":"echo"}
               {"type":"message","role":"assistant","content":"h","delta":true}
               {"type":"tool_result","content":"noise"}
               {"type":"message","role":"assistant","content":"i","delta":true}"#,
            Some("c2"),
        ),
    ];
    for (output, printed, conversation) in cases {
        let settings =
            json!({"output": output, "sessionMode": "existing", "sessionArg": "-s", "sessionIdFields": ["chat"]});
        let rig = plain("cat printed", settings);
        rig.write("work/printed", printed);
        let (end, seen) = say(&mut rig.start().await, "x").await;
        assert_eq!((end.text.as_str(), seen.conversation.as_deref()), ("hi", conversation), "{printed}");
    }
}

#[tokio::test]
async fn images_and_the_endpoint_reach_the_program() {
    let mut rig = plain(
        r#"echo "$1 $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY"; base64 < "$2" | tr -d '\n'"#,
        json!({"imageArg": "-i"}),
    );
    let base_url = "http://proxy.test/v1".into();
    rig.spec.endpoint =
        Some(Endpoint { api: Api::AnthropicMessages, base_url, key: Some("k".into()), ..Default::default() });
    let (end, _) = drive(&mut rig.start().await, with_image("look"), Some).await;
    assert_eq!(end.unwrap().text, format!("-i http://proxy.test k\n{PIXEL}"));
}

#[tokio::test]
async fn failures_are_told_apart() {
    let cases = [
        ("echo 'disk full' >&2; exit 2", FailureKind::Crashed, "disk full"),
        (r#"echo '{"error":{"message":"quota spent"}}'"#, FailureKind::Crashed, "quota spent"),
        ("echo \"Error: session $2 not found.\" >&2; exit 1", FailureKind::ResumeLost, "earlier conversation"),
        ("echo 'session started; file not found' >&2; exit 1", FailureKind::Crashed, "exit code 1"),
        ("while :; do head -c 1000000 /dev/zero; echo; done", FailureKind::Protocol, "32 MiB"),
    ];
    for (script, kind, words) in cases {
        let mut rig = plain(script, json!({"sessionArg": "-s", "output": "json"}));
        rig.spec.resume = Some("c-1".into());
        let failure = failure(&mut rig.start().await, "x").await;
        assert!(failure.kind == kind && failure.message.contains(words), "{script}: {failure:?}");
    }
    assert_eq!(Rig::new(Runtime::cli("mine", CliSettings::default())).start_failure().await.kind, FailureKind::Config);
}

#[tokio::test]
async fn an_interrupt_ends_the_program_and_keeps_its_text() {
    let rig = plain("echo $$ > pid; echo begun; sleep 300", json!({}));
    let (turn, interrupt) = interruptible("x");
    let (end, _) = drive(&mut rig.start().await, turn, |_| {
        interrupt.cancel();
        None
    })
    .await;
    assert_eq!(end.unwrap(), TurnEnd { text: "begun".into(), interrupted: true, ..Default::default() });
    assert!(!is_running(&rig.path("work/pid")));
}

#[tokio::test]
async fn real_programs_work_as_plain_ones() {
    for name in ["claude", "codex"] {
        let mut rig = peer!(name);
        let provider = format!("model_providers.p={{name='p',base_url='{}/v1'}}", rig.mock_url);
        let exec = [
            "exec",
            "--json",
            "--skip-git-repo-check",
            "-c",
            "model_provider=p",
            "-c",
            &provider,
            "--disable",
            "plugins",
        ];
        let mut settings = match name {
            "claude" => json!({
                "args": ["-p", "--output-format=json"],
                "resumeArgs": ["-p", "--output-format=json", "--resume", "{sessionId}"],
                "sessionArg": "--session-id",
                "output": "json",
                "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
            }),
            _ => {
                json!({"args": exec, "resumeArgs": ([&exec[..], &["resume", "{sessionId}"]].concat()), "sessionMode": "existing", "output": "jsonl"})
            }
        };
        settings["command"] = json!(rig.settings().command);
        rig.spec.runtime = Runtime::Plain(serde_json::from_value(settings).unwrap());
        let mut agent = rig.start().await;
        let (end, _) = say(&mut agent, "EARLIER-WORDS").await;
        assert_eq!((end.text.as_str(), end.usage.total_tokens), ("ECHO: EARLIER-WORDS", 15));
        assert_eq!(say(&mut agent, "later").await.0.text, "ECHO: later");
        assert!(rig.model_saw("ECHO: EARLIER-WORDS").await);

        rig.spec.resume = Some("6f1d0d5e-3f0a-4a52-9d0e-2f6a5b1c7e11".into());
        let failure = failure(&mut rig.start().await, "x").await;
        assert_eq!(failure.kind, FailureKind::ResumeLost, "{failure}");
    }
}
