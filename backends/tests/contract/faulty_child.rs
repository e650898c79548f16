//! Children that misbehave in ways that the real CLIs cannot be made to.

use openclaw_backends::*;
use tokio::sync::mpsc;

use crate::rig::*;

/// Answers codex's handshake with `policy`, and reads the first `turn/start`.
fn codex_until_turn(policy: &str) -> String {
    format!(
        r#"read -r; echo '{{"id":1,"result":{{}}}}'; read -r; read -r; echo '{{"id":2,"result":{{}}}}'; read -r
        echo '{{"id":3,"result":{{"approvalPolicy":"{policy}","approvalsReviewer":"user","thread":{{"id":"t"}}}}}}'; read -r"#
    )
}

fn as_codex(script: &str) -> Rig {
    let mut rig = Rig::new(Runtime::Codex(CliSettings::default()));
    rig.settings().command = Some(rig.script(script));
    rig
}

#[tokio::test]
async fn a_crash_shows_the_end_of_stderr() {
    let rig = as_codex(r"echo a banner; seq 100000 >&2; printf '\033[31mout of luck\033[0m\n' >&2; exit 3");
    let Failure { kind, message, .. } = rig.start_failure().await;
    assert_eq!(kind, FailureKind::Crashed);
    assert!(
        message.contains("exit code 3") && message.ends_with("100000\nout of luck") && message.len() < 2500,
        "{message}"
    );
}

#[tokio::test]
async fn a_cli_that_would_not_ask_is_refused() {
    assert_eq!(as_codex(&codex_until_turn("never")).start_failure().await.kind, FailureKind::Protocol);

    let mut rig = Rig::new(Runtime::Claude(CliSettings::default()));
    for state in [
        r#""current_permission_mode":"default""#,
        r#""hook_on_failure_supported":true,"current_permission_mode":"auto""#,
    ] {
        let reply =
            format!(r#"{{"type":"control_response","response":{{"subtype":"success",\1,"response":{{{state}}}}}}}"#);
        rig.settings().command =
            Some(rig.script(&format!(r#"head -1 | sed -E 's/.*("request_id":"[^"]*").*/{reply}/'; sleep 100"#)));
        assert_eq!(rig.start_failure().await.kind, FailureKind::Protocol);
    }
}

#[tokio::test]
async fn an_endless_line_or_a_broken_frame_ends_the_child() {
    for (output, complaint) in [("cat /dev/zero", "32 MiB"), ("echo '{broken'; sleep 100", "broken JSON")] {
        let rig = as_codex(&format!("{}\n{output}", codex_until_turn("untrusted")));
        let mut agent = rig.start().await;
        let failure = failure(&mut agent, "hello").await;
        assert!(failure.kind == FailureKind::Protocol && failure.message.contains(complaint), "{failure}");
        assert!(!agent.is_alive());
    }
}

#[tokio::test]
async fn a_withdrawn_request_closes_its_reply_while_the_turn_goes_on() {
    let frames = r#"
        echo '{"method":"turn/started","params":{"threadId":"t","turn":{"id":"n"}}}'
        echo '{"id":0,"method":"item/commandExecution/requestApproval","params":{"turnId":"n","command":"ls","cwd":"/"}}'
        echo '{"method":"serverRequest/resolved","params":{"requestId":0}}'
        echo '{"method":"item/agentMessage/delta","params":{"turnId":"n","delta":"only streamed"}}'
        until [ -e withdrawn ]; do sleep 0.05; done
        echo '{"method":"turn/completed","params":{"turn":{"id":"n","status":"completed"}}}'; sleep 100"#;
    let rig = as_codex(&format!("{}{frames}", codex_until_turn("untrusted")));
    let (end, _) = drive(&mut rig.start().await, turn("hello"), |event| {
        let TurnEvent::Permission { mut reply, .. } = event else { return None };
        let marker = rig.path("work/withdrawn");
        tokio::spawn(async move {
            reply.closed().await;
            std::fs::write(marker, "").unwrap();
        });
        None
    })
    .await;
    assert_eq!(end.unwrap().text, "only streamed");
}

#[tokio::test]
async fn a_child_that_ignores_an_interrupt_is_ended() {
    let rig = as_codex(&format!("{}; sleep 300", codex_until_turn("untrusted")));
    let mut agent = rig.start().await;
    let (turn, interrupt) = interruptible("hello");
    let ((end, _), ()) = tokio::join!(biased; drive(&mut agent, turn, Some), async { interrupt.cancel() });
    assert!(end.unwrap().interrupted && !agent.is_alive());
}

#[tokio::test]
async fn dropping_the_turn_and_the_agent_ends_the_child() {
    let rig = as_codex(&format!("{}; echo $$ > pid; sleep 300", codex_until_turn("untrusted")));
    let (mut agent, pid) = (rig.start().await, rig.path("work/pid"));
    let (events, _receiver) = mpsc::channel(16);
    tokio::select! {
        end = agent.turn(turn("hello"), events) => panic!("{end:?}"),
        () = eventually("the turn runs", || is_running(&pid)) => {}
    }
    assert!(!agent.is_alive());
    tokio::spawn(async move { drop(agent) });
    eventually("the child ends", || !is_running(&pid)).await;
}
