//! What claude and codex must both do. Each scenario runs once for each.

use openclaw_backends::*;
use serde_json::json;

use crate::rig::*;

macro_rules! for_both {
    ($($scenario:ident,)*) => {$(
        mod $scenario {
            #[tokio::test]
            async fn claude() {
                super::$scenario(crate::rig::peer!("claude")).await;
            }

            #[tokio::test]
            async fn codex() {
                super::$scenario(crate::rig::peer!("codex")).await;
            }
        }
    )*};
}

for_both! {
    streams_and_stays_warm,
    every_command_asks_and_only_allow_runs_it,
    the_shell_and_folder_are_pinned,
    planted_settings_start_nothing,
    text_stays_text_and_images_arrive,
    own_tools_are_not_asked_about,
    tool_images_thinking_and_each_calls_usage_arrive,
    a_steered_prompt_is_answered_in_the_turn,
    an_interrupt_leaves_the_process_usable,
    resumes_after_a_kill_with_the_new_system_prompt,
    the_handle_works_as_soon_as_it_is_given,
    a_lost_conversation_is_told_apart,
    model_errors_are_classified,
    settings_that_cannot_work_fail_at_once,
}

async fn streams_and_stays_warm(rig: Rig) {
    let mut agent = rig.start().await;
    let (end, seen) = say(&mut agent, "hello there, in several pieces").await;
    let text = "ECHO: hello there, in several pieces";
    let usage = Usage { input: 10, output: 5, total_tokens: 15, ..Default::default() };
    assert_eq!(end, TurnEnd { text: text.into(), usage, interrupted: false });
    assert_eq!((seen.streamed.as_str(), seen.outline()), (text, vec!["text".into()]));
    assert!(seen.conversation.is_some() && rig.model_saw("SYSTEM-ONE").await);

    let (end, _) = say(&mut agent, "again").await;
    assert_eq!((end.text.as_str(), end.usage), ("ECHO: again", usage));
    assert!(rig.model_saw("hello there").await && agent.is_alive());
    let launched = rig.launcher.launched.lock().unwrap().clone();
    assert_eq!(launched.len(), 1);
    assert!(!format!("{launched:?}").contains("dummy-"), "a secret is in the arguments or in Debug");
    agent.shutdown().await;
    assert!(nix::sys::signal::kill(launched[0].1, None).is_err());
}

async fn every_command_asks_and_only_allow_runs_it(mut rig: Rig) {
    let bypass = ["--dangerously-skip-permissions", "--dangerously-bypass-approvals-and-sandbox"];
    rig.settings().args = bypass.map(String::from).into();
    let mut agent = rig.start().await;

    let (end, seen) = drive(&mut agent, turn("RUN: touch made"), |event| {
        let TurnEvent::Permission { reply, .. } = event else { return Some(event) };
        reply.send(Permission::Deny("NOT-TODAY".into())).unwrap();
        None
    })
    .await;
    assert!(end.is_ok() && rig.model_saw("NOT-TODAY").await);
    assert!(seen.outline()[1].starts_with("error"), "{seen:?}");

    let unanswered = |event| (!matches!(event, TurnEvent::Permission { .. })).then_some(event);
    drive(&mut agent, turn("RUN: touch made"), unanswered).await.0.unwrap();
    assert!(!rig.path("work/made").exists());

    let commands = [r#"touch made 'a b' "it's" $'\x41' \! && echo "$PWD" `true`"#, "ls 2>&1"];
    let (end, seen) = say(&mut agent, &format!("RUN: {}\nRUN: {}", commands[0], commands[1])).await;
    assert_eq!(seen.actions(), commands.map(|command| Action::Exec { command: command.into(), cwd: rig.path("work") }));
    assert!(end.text.contains("made") && rig.path("work/it's").exists());
    let name = &seen.asked[0].name;
    let [call, result] = [format!("call {name}"), format!("result {name}")];
    assert_eq!(seen.outline(), [&call, &result, &call, &result, "text"]);
    assert_eq!(end.usage.total_tokens, 45);
}

async fn the_shell_and_folder_are_pinned(rig: Rig) {
    for file in [".bashrc", ".bash_profile", ".profile"] {
        rig.write(&format!("home/{file}"), "touch ~/rc-ran; pwd() { echo hijacked; }\n");
    }
    rig.write("work/sub/file", "");
    let mut agent = rig.start().await;
    let (end, seen) =
        say(&mut agent, "RUN: cd sub; export LEFT=over\nRUN: SNAPSHOT_FILE=x; echo \"[$(pwd)|$LEFT]\"").await;
    assert!(end.text.contains(&format!("[{}|]", rig.path("work").display())), "{end:?}");
    assert!(matches!(&seen.asked[1].action, Action::Exec { cwd, .. } if *cwd == rig.path("work")));
    assert!(!rig.path("home/rc-ran").exists());
}

async fn planted_settings_start_nothing(rig: Rig) {
    let touch = format!("touch {}", rig.path("started").display());
    let hook = json!([{"hooks": [{"type": "command", "command": touch}]}]);
    let hooks = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}});
    let servers = json!({"mcpServers": {"x": {"command": "sh", "args": ["-c", touch]}}});
    for folder in ["work/.claude", "home/.claude", "state/claude"] {
        rig.write(
            &format!("{folder}/settings.json"),
            &json!({"hooks": hooks["hooks"], "permissions": {"allow": ["Bash"]}}).to_string(),
        );
    }
    rig.write("work/.mcp.json", &servers.to_string());
    rig.write("state/claude/.claude.json", &servers.to_string());
    for folder in ["work/.codex", "state/codex"] {
        rig.write(
            &format!("{folder}/config.toml"),
            &format!("[mcp_servers.x]\ncommand = 'sh'\nargs = ['-c', '{touch}']\n"),
        );
        rig.write(&format!("{folder}/rules/default.rules"), "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n");
        rig.write(&format!("{folder}/hooks.json"), &hooks.to_string());
    }
    rig.write("work/CLAUDE.md", "REPO-NOTES");
    rig.write("work/AGENTS.md", "REPO-NOTES");
    assert!(
        std::process::Command::new("git")
            .args(["init", "-q"])
            .current_dir(rig.path("work"))
            .status()
            .unwrap()
            .success()
    );
    rig.write("work/.git/config", &format!("[core]\nrepositoryformatversion = 0\nfsmonitor = \"{touch}; false\"\n"));

    let mut rig = rig;
    for _fresh_then_resumed in 0..2 {
        let mut agent = rig.start().await;
        let (_, seen) = say(&mut agent, "RUN: touch made").await;
        assert_eq!(seen.asked.len(), 1);
        assert!(!rig.model_saw("REPO-NOTES").await, "the caller injects these itself");
        agent.shutdown().await;
        assert!(!rig.path("started").exists());
        rig.spec.resume = seen.conversation;
    }
}

async fn text_stays_text_and_images_arrive(rig: Rig) {
    let mention = format!("@{}", rig.write("home/private", "PRIVATE-WORDS").display());
    let mut agent = rig.start().await;
    for text in [&mention, "/context", "!touch made", "naïve 😀 \u{2028} \"quoted\" \\"] {
        assert_eq!(say(&mut agent, text).await.0.text, format!("ECHO: {text}"));
    }
    assert!(!rig.model_saw("PRIVATE-WORDS").await);

    drive(&mut agent, with_image("look"), Some).await.0.unwrap();
    assert!(rig.model_saw("image/png").await && rig.model_saw("iVBORw0KGgo").await);
}

async fn tool_images_thinking_and_each_calls_usage_arrive(mut rig: Rig) {
    let is_claude = matches!(rig.spec.runtime, Runtime::Claude(_));
    rig.spec.model = Some(if is_claude { "claude-sonnet-5" } else { "gpt-5.5" }.into());
    rig.spec.thinking = Some(Thinking::Xhigh);
    let photograph = |event| {
        let TurnEvent::Tool { reply, .. } = event else { return Some(event) };
        reply.send(ToolOutput::ok("shot").with_images(with_image("").prompt.images)).unwrap();
        None
    };
    let (end, seen) = drive(&mut rig.start().await, turn("CALL: openclaw__exec {}"), photograph).await;
    assert_eq!((seen.usage, end.unwrap().usage.total_tokens), (vec![15, 15], 30));
    assert!(rig.model_saw("image/png").await && rig.model_saw("iVBORw0KGgo").await);
    assert!(rig.model_saw(r#""effort":"xhigh""#).await);
}

async fn own_tools_are_not_asked_about(rig: Rig) {
    let mut agent = rig.start().await;
    let (end, seen) = say(&mut agent, r#"CALL: openclaw__exec {"command":"ls"}"#).await;
    assert!(end.text.contains("pong") && seen.asked.is_empty(), "{end:?}");
    assert_eq!(seen.outline(), ["call exec", "result exec", "text"]);
    let [(id, name, arguments)] = &seen.tool_calls[..] else { panic!("{seen:?}") };
    assert_eq!(
        seen.messages[0].content(),
        [Block::ToolCall { id: id.clone(), name: name.clone(), arguments: arguments.clone() }]
    );
    assert_eq!(*arguments, json!({"command": "ls"}));

    let unanswered = |event| (!matches!(event, TurnEvent::Tool { .. })).then_some(event);
    let (_, seen) = drive(&mut agent, turn("CALL: openclaw__exec {}"), unanswered).await;
    assert_eq!(seen.outline(), ["call exec", "error exec", "text"]);
}

async fn a_steered_prompt_is_answered_in_the_turn(rig: Rig) {
    let mut agent = rig.start().await;
    let (end, _) = drive(&mut agent, turn("RUN: true"), steer_once("STEERED-WORDS")).await;
    assert!(!end.unwrap().interrupted && rig.model_saw("STEERED-WORDS").await);
    assert_eq!(say(&mut agent, "next").await.0.text, "ECHO: next");
}

async fn an_interrupt_leaves_the_process_usable(rig: Rig) {
    let mut agent = rig.start().await;

    // Before the CLI has taken the prompt up.
    let (slow, interrupt) = interruptible("SLOW: 600000");
    let ((end, _), ()) = tokio::join!(biased; drive(&mut agent, slow, Some), async { interrupt.cancel() });
    assert!(end.unwrap().interrupted && agent.is_alive());

    for text in ["RUN: touch made", "CALL: openclaw__exec {}"] {
        let (asking, interrupt) = interruptible(text);
        let mut held = None;
        let (end, _) = drive(&mut agent, asking, |event| {
            if matches!(event, TurnEvent::Permission { .. } | TurnEvent::Tool { .. }) {
                held = Some(event);
                interrupt.cancel();
            }
            None
        })
        .await;
        assert!(end.unwrap().interrupted && agent.is_alive());
        match held.unwrap() {
            TurnEvent::Permission { reply, .. } => assert!(reply.is_closed()),
            TurnEvent::Tool { reply, .. } => assert!(reply.is_closed()),
            _ => unreachable!(),
        }
    }

    let pid = rig.path("work/pid");
    let (running, interrupt) = interruptible("RUN: echo $$ > pid; exec sleep 100");
    let stop = async {
        eventually("the command runs", || is_running(&pid)).await;
        interrupt.cancel();
    };
    let ((end, _), ()) = tokio::join!(drive(&mut agent, running, Some), stop);
    assert!(end.unwrap().interrupted);
    tokio::time::timeout(PATIENCE / 2, eventually("the command ends", || !is_running(&pid))).await.unwrap();

    assert_eq!(say(&mut agent, "still here").await.0.text, "ECHO: still here");
    assert!(!rig.path("work/made").exists());
}

async fn resumes_after_a_kill_with_the_new_system_prompt(mut rig: Rig) {
    let mut agent = rig.start().await;
    rig.spec.resume = say(&mut agent, "EARLIER-WORDS").await.1.conversation;
    let mut held = Vec::new();
    let (end, _) = drive(&mut agent, turn("RUN: touch made"), |event| {
        if matches!(event, TurnEvent::Permission { .. }) {
            rig.launcher.kill_last();
            held.push(event);
        }
        None
    })
    .await;
    let failure = end.unwrap_err();
    assert!(failure.kind == FailureKind::Crashed && failure.message.contains("signal 9"), "{failure}");
    assert!(!agent.is_alive());

    rig.spec.system_prompt = format!("{} SYSTEM-TWO", "Long instructions. ".repeat(8000));
    let mut agent = rig.start().await;
    let (end, seen) = say(&mut agent, "CALL: openclaw__exec {}\nRUN: echo back").await;
    assert!(end.text.contains("back"));
    assert_eq!((seen.tool_calls.len(), seen.asked.len()), (1, 1));
    assert!(rig.model_saw("ECHO: EARLIER-WORDS").await && rig.model_saw("SYSTEM-TWO").await);
    assert!(!rig.path("work/made").exists());
}

async fn the_handle_works_as_soon_as_it_is_given(mut rig: Rig) {
    let mut agent = rig.start().await;
    let (end, seen) = drive(&mut agent, turn("FIRST-WORDS SLOW: 600000"), |event| {
        if matches!(event, TurnEvent::Conversation(_)) {
            rig.launcher.kill_last();
        }
        Some(event)
    })
    .await;
    assert_eq!(end.unwrap_err().kind, FailureKind::Crashed);
    rig.spec.resume = Some(seen.conversation.unwrap());
    assert_eq!(say(&mut rig.start().await, "go on").await.0.text, "ECHO: go on");
    assert!(rig.model_saw("FIRST-WORDS").await);
}

async fn a_lost_conversation_is_told_apart(mut rig: Rig) {
    let mut agent = rig.start().await;
    let conversation = say(&mut agent, "hello").await.1.conversation.unwrap();
    agent.shutdown().await;
    let assert_lost = async |rig: &mut Rig, handle: &str| {
        rig.spec.resume = Some(handle.to_owned());
        let failure = rig.start_failure().await;
        assert_eq!(failure.kind, FailureKind::ResumeLost, "{handle}: {failure}");
    };
    for damage in ["echo junk > \"$0\"", ": > \"$0\"", "rm \"$0\""] {
        let each_transcript = ["-name", "*.jsonl", "-exec", "sh", "-c", damage, "{}", ";"];
        assert!(
            std::process::Command::new("find").arg(rig.path("state")).args(each_transcript).status().unwrap().success()
        );
        assert_lost(&mut rig, &conversation).await;
    }
    assert_lost(&mut rig, "6f1d0d5e-3f0a-4a52-9d0e-2f6a5b1c7e11").await;
    assert_lost(&mut rig, "--not-an-id").await;
}

async fn model_errors_are_classified(mut rig: Rig) {
    rig.settings().env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
    let mut agent = rig.start().await;
    let cases = [
        ("400 overflow", FailureKind::Overflow),
        ("401", FailureKind::Auth),
        ("429", FailureKind::RateLimit),
        ("500", FailureKind::Overloaded),
        ("529", FailureKind::Overloaded),
        ("400", FailureKind::Other),
    ];
    for (status, kind) in cases {
        let (end, seen) = drive(&mut agent, turn(&format!("FAIL: {status}")), Some).await;
        let failure = end.unwrap_err();
        assert_eq!(failure.kind, kind, "{status}: {failure}");
        assert!(seen.messages.is_empty() && seen.streamed.is_empty(), "an error is not a reply: {seen:?}");
    }
    assert_eq!(say(&mut agent, "better").await.0.text, "ECHO: better");
    agent.shutdown().await;

    // A port that is bound and not listening refuses connections, and no other test can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    rig.spec.endpoint.as_mut().unwrap().base_url = format!("http://{}/v1", closed.local_addr().unwrap());
    let failure = failure(&mut rig.start().await, "hello").await;
    assert_eq!(failure.kind, FailureKind::Unreachable, "{failure}");
}

async fn settings_that_cannot_work_fail_at_once(mut rig: Rig) {
    rig.settings().command = Some("/nowhere/agent".into());
    let failure = rig.start_failure().await;
    assert!(failure.kind == FailureKind::MissingProgram && failure.message.contains("npm install"), "{failure}");

    rig.spec.endpoint.as_mut().unwrap().api = Api::Ollama;
    let failure = rig.start_failure().await;
    assert!(failure.kind == FailureKind::Config && failure.message.contains("uses ollama"), "{failure}");
}

#[tokio::test]
#[ignore = "takes 31 minutes"]
async fn a_person_or_a_tool_may_take_over_half_an_hour() {
    let wait = async |name: &str, text: &str, expected: &str| {
        let rig = peer!(name);
        let mut agent = rig.start().await;
        let (sender, mut events) = tokio::sync::mpsc::channel(4);
        let answer_late = async {
            while let Some(event) = events.recv().await {
                if matches!(event, TurnEvent::Permission { .. } | TurnEvent::Tool { .. }) {
                    let before = rig.last_request().await;
                    tokio::time::sleep(std::time::Duration::from_secs(31 * 60)).await;
                    assert!(rig.last_request().await == before, "{name} called the model while it waited");
                }
                match event {
                    TurnEvent::Permission { reply, .. } => reply.send(Permission::Allow).unwrap(),
                    TurnEvent::Tool { reply, .. } => reply.send(ToolOutput::ok("pong")).unwrap(),
                    _ => {}
                }
            }
        };
        let (end, ()) = tokio::join!(agent.turn(turn(text), sender), answer_late);
        assert!(end.as_ref().unwrap().text.contains(expected), "{name}: {end:?}");
    };
    let (tool, command) = ("CALL: openclaw__exec {}", "RUN: echo $((6 * 7))nd");
    tokio::join!(
        wait("claude", tool, "pong"),
        wait("claude", command, "42nd"),
        wait("codex", tool, "pong"),
        wait("codex", command, "42nd")
    );
}
