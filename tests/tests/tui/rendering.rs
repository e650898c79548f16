//! How text, code, diffs and links look, and what never reaches the terminal.

use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, on_all_backends};
use serde_json::json;

use crate::dictation::Dictation;
use crate::pane::Desk;

const MARKDOWN: &str = "\
## Findings

Read **the [manual](https://example.com/guide)** or https://example.org/a_(b), and run `make`.

1. First
   - inner item that is long enough to need a second row on a screen of eighty columns
2. Second

> A quote

```rust
fn main() { println!(\"hi\"); } // greet
```

| Name | Size |
|---|---:|
| 日本語 | 12 |
| b | 3456 |

[click](file:///etc/passwd)";

#[tokio::test]
async fn markdown_has_its_shapes_colours_and_links() {
    let (scene, model) = Dictation::scene().await;
    let Some(desk) = Desk::at(scene).await else { return };
    desk.pane.say("go");
    model.end(MARKDOWN);
    let screen = desk.pane.settles_on("click").await;
    let expected = "  Findings

  Read the manual (https://example.com/guide) or https://example.org/a_(b), and
  run make.

  1. First
     • inner item that is long enough to need a second row on a screen of
       eighty columns
  2. Second

  ▎ A quote

    fn main() { println!(\"hi\"); } // greet

  Name   │ Size
  ───────┼─────
  日本語 │   12
  b      │ 3456

  click (file:///etc/passwd)";
    assert_has(screen, expected);
    let coloured = desk.pane.coloured();
    assert_has(&coloured, "\x1b[38;5;5mfn");
    assert_has(&coloured, "\x1b[38;5;2m\"hi\"");
    let bytes = desk.pane.bytes_through("passwd").await;
    assert_has(&bytes, "\x1b]8;id=tui;https://example.com/guide\x1b\\m");
    assert_has(&bytes, "\x1b]8;id=tui;https://example.org/a_(b)\x1b\\h");
    assert_lacks(&bytes, "tui;file:");

    desk.pane.resize(30, 50);
    desk.pane.sees("     • inner item that is\n       long enough to need a\n").await;
    for (columns, rows) in [(1, 1), (3, 2), (7, 5), (80, 40)] {
        desk.pane.resize(columns, rows);
        desk.pane.finds("a new size", |screen| screen.lines().count() == usize::from(rows)).await;
    }
    desk.pane.sees(expected).await;
}

#[tokio::test]
async fn escape_sequences_are_spelled_out_wherever_they_come_from() {
    let (scene, model) = Dictation::scene().await;
    scene.write(scene.workspace.join("log"), "\x1b[31mred\x1b[0m \x1b]2;by-output\x07\n");
    let Some(mut desk) = Desk::at(scene).await else { return };
    desk.operator.send("main", "\x1b]2;by-sender\x07").await;
    model.say("\x1b]2;by-agent\x07 &#27;]2;by-entity&#7; \u{9b}2J \u{202e}gpj.exe\n\n```sh\n\x1b[?1049l\n```\n\n");
    model.say("[x](<https://example.com/\x07\x1b]2;by-link\x07>) ");
    model.call("exec", json!({"command": "cat log"}));
    model.call("write", json!({"path": "a\x1b]2;by-path\x07", "content": "\x1b]2;by-diff\x07"}));
    model.end("That was all.");
    let screen = desk.pane.settles_on("That was all.").await;
    for source in ["sender", "agent", "entity", "link", "output", "path", "diff"] {
        assert_has(&screen, &format!("\\u{{1b}}]2;by-{source}\\u{{7}}"));
    }
    assert_has(&screen, "│ red \\u{1b}");
    let bytes = desk.pane.bytes_through("all.").await;
    for sequence in ["\x1b]2;", "\x07", "\u{9b}", "\u{202e}", "\x1b[?1049l"] {
        assert_lacks(&bytes, sequence);
    }
}

on_all_backends!(an_edit_is_shown_as_a_diff);
async fn an_edit_is_shown_as_a_diff(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let path = scene.write(scene.workspace.join("notes.txt"), "kept\nold line\n");
    let Some(desk) = Desk::at(scene).await else { return };
    let (old, new) = ("kept\nold line", "kept\nnew line");
    desk.pane.paste(&match backend {
        Backend::Embedded => {
            format!("CALL: edit {}", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}))
        }
        Backend::Claude => format!(
            "CALL: Read {}\nCALL: Edit {}",
            json!({"file_path": path}),
            json!({"file_path": path, "old_string": old, "new_string": new})
        ),
        Backend::Codex => {
            let patch = "*** Begin Patch\n*** Update File: notes.txt\n@@\n kept\n-old line\n+new line\n*** End Patch";
            format!("CALL: apply_patch {}", json!(patch))
        }
    });
    desk.pane.press(&["Enter"]);
    let diff = " notes.txt\n  │   kept\n  │ - old line\n  │ + new line\n";
    assert_has(desk.pane.settles_on("RESULT:").await, diff);
    assert_eq!(desk.scene.read("notes.txt").as_deref(), Some("kept\nnew line\n"));

    desk.pane.press(&["C-d"]);
    desk.pane.sees("shell>").await;
    desk.pane.launch("").await;
    desk.pane.sees(diff).await;
}

#[tokio::test]
async fn long_output_folds_and_the_conversation_scrolls() {
    let (scene, model) = Dictation::scene().await;
    scene.write(scene.workspace.join("log"), (1..=100).map(|n| format!("row {n}.\n")).collect::<String>());
    let Some(desk) = Desk::at(scene).await else { return };
    desk.pane.say("go");
    model.call("exec", json!({"command": "cat log"}));
    desk.pane.sees("│ row 4.\n  │ … 96 more lines (Ctrl+O)").await;
    desk.pane.press(&["C-o"]);
    assert_lacks(desk.pane.sees("row 100.").await, "row 50.");
    desk.pane.press(&["PageUp"]);
    assert_has(desk.pane.sees("row 50.").await, "More below");

    // What is being read stays where it is.
    model.end("The last word.");
    let screen = desk.pane.settles_on("row 50.").await;
    assert_lacks(&screen, "The last word.");
    desk.pane.write(&"\x1b[<64;5;5M".repeat(30));
    desk.pane.sees("› go").await;
    desk.pane.press(&["End"]);
    assert_lacks(desk.pane.sees("The last word.").await, "More below");
}

#[tokio::test]
async fn scrolling_to_the_top_loads_older_messages() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    for text in ["earliest", "latest"] {
        desk.operator.ask_in("past", text).await;
    }
    desk.pane.say("/exit");
    desk.pane.sees("shell>").await;
    desk.pane.launch("--session past --history-limit 2").await;
    assert_lacks(desk.pane.sees("ECHO: latest").await, "earliest");
    desk.pane.press(&["PageUp"]);
    desk.pane.sees("› earliest").await;
}

#[tokio::test]
async fn claudes_plan_is_a_checklist() {
    let Some(scene) = Scene::with_backend(Backend::Claude, json!({})).await else { return };
    let Some(desk) = Desk::at(scene).await else { return };
    let create = |subject| format!("CALL: TaskCreate {}\n", json!({"subject": subject, "description": subject}));
    let update = json!({"taskId": "1", "status": "completed"});
    desk.pane.paste(&format!("{}{}CALL: TaskUpdate {update}", create("Look"), create("Leap")));
    desk.pane.press(&["Enter"]);
    desk.pane.settles_on("● Plan\n  [x] Look\n  [ ] Leap\n").await;
}

#[tokio::test]
async fn awkward_markdown_is_drawn_without_harm() {
    let (scene, model) = Dictation::scene().await;
    let Some(desk) = Desk::at(scene).await else { return };
    desk.pane.say("go");
    model.say(&format!("{} deep\n\n{}\n\n", ">".repeat(2000), "x".repeat(20_000)));
    model.say(&format!("{}|\n{}|\n{}|\n\n", "| heading ".repeat(12), "|-".repeat(12), "| cell value ".repeat(12)));
    model.end("-\n- [x] done ❤\u{fe0f} 👩\u{200d}💻 today\n\n```py\nnever = \"closed");
    let screen = desk.pane.settles_on("    never = \"closed").await;
    assert_has(&screen, "• heading: cell value\n    heading: cell value");
    assert_has(&screen, "  •\n  • [x] done ❤");
    assert_lacks(&screen, "\\u{");
    desk.pane.press(&["Home"]);
    desk.pane.sees("▎ deep").await;
}
