//! The file tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use openclaw_node::{Cell, Edit, FileOp};
use serde_json::json;

use crate::support::*;

trials![
    reading_goes_by_lines_and_says_how_to_go_on,
    writing_is_atomic_and_keeps_modes_and_links,
    a_planted_link_gains_nothing,
    errors_say_what_to_do,
];

async fn read(cell: &Cell, path: &str, offset: Option<usize>, limit: Option<usize>) -> Result<String, String> {
    cell.file(FileOp::Read { path: path.into(), offset, limit }).await.map_err(|error| error.to_string())
}

async fn write(cell: &Cell, path: &str, content: &str) -> Result<String, String> {
    cell.file(FileOp::Write { path: path.into(), content: content.into() }).await.map_err(|error| error.to_string())
}

async fn edit(cell: &Cell, path: &str, old: &str, new: &str) -> Result<String, String> {
    let edits = vec![Edit { old_text: old.into(), new_text: new.into() }];
    cell.file(FileOp::Edit { path: path.into(), edits }).await.map_err(|error| error.to_string())
}

async fn reading_goes_by_lines_and_says_how_to_go_on() {
    let world = World::new();
    let cell = world.cell();
    write(&cell, "deep/er/text", "a\nб\nc").await.unwrap();
    assert_eq!(read(&cell, "deep/er/text", None, None).await.unwrap(), "a\nб\nc");
    let middle = read(&cell, "deep/er/text", Some(2), Some(1)).await.unwrap();
    assert_eq!(middle, "б\n\n[Lines 2-2 are shown. Continue with offset=3.]");
    assert_eq!(read(&cell, "deep/er/text", Some(3), Some(usize::MAX)).await.unwrap(), "c");

    write(&cell, "~/empty", "").await.unwrap();
    assert_eq!(read(&cell, "~/empty", None, None).await.unwrap(), "");
    write(&cell, "wide", &format!("short\n{}\nend", "\u{1}".repeat(3_000_000))).await.unwrap();
    assert_eq!(
        read(&cell, "wide", None, None).await.unwrap(),
        "short\n\n[Lines 1-1 are shown. Continue with offset=2.]"
    );
    let long = read(&cell, "wide", Some(2), None).await.unwrap();
    assert!(long.len() < 100_000 && long.ends_with("[Line 2 is cut at 96000 bytes. Next: offset=3.]"));
    assert_eq!(read(&cell, "wide", Some(3), None).await.unwrap(), "end");
}

async fn writing_is_atomic_and_keeps_modes_and_links() {
    let world = World::new();
    let single = world.write("notes/todo", "a long old text");
    let cell = world.cell_with(json!({"write": ["~/notes/todo"]}));
    let file = world.write(world.workspace.join("run.sh"), "echo old");
    fs::set_permissions(&file, Permissions::from_mode(0o750)).unwrap();
    symlink("run.sh", world.workspace.join("link")).unwrap();
    let opened_before = fs::File::open(&file).unwrap();

    edit(&cell, "link", "old", "new").await.unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "echo new");
    assert_eq!(std::io::read_to_string(opened_before).unwrap(), "echo old");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(output(&cell, "ls -AF").await, "link@\nrun.sh*\n");

    write(&cell, single.to_str().unwrap(), "new").await.unwrap();
    assert_eq!(fs::read_to_string(single).unwrap(), "new");
}

async fn a_planted_link_gains_nothing() {
    let world = World::new();
    let cell = world.cell();
    for (name, target) in [("key", ".ssh/id_ed25519"), ("folder", "notes"), ("dangling", "notes/new")] {
        symlink(world.home.join(target), world.workspace.join(name)).unwrap();
    }
    assert!(read(&cell, "key", None, None).await.unwrap_err().contains("no setting opens"));
    assert!(read(&cell, "folder/diary", None, None).await.unwrap_err().contains("`sandbox.read`"));
    assert!(edit(&cell, "key", "SECRET", "x").await.is_err());
    for path in ["folder/diary", "folder/new", "dangling"] {
        let error = write(&cell, path, "x").await.unwrap_err();
        assert!(error.contains("`sandbox.write`") && !error.contains(".tmp\""), "{error}");
    }
    assert_eq!(fs::read_dir(world.home.join("notes")).unwrap().count(), 1);
    for path in [".ssh/id_ed25519", "notes/diary"] {
        assert_eq!(fs::read_to_string(world.home.join(path)).unwrap(), "SECRET");
    }
}

async fn errors_say_what_to_do() {
    let world = World::new();
    let cell = world.cell();
    output(&cell, "mkfifo fifo; printf 'a\\0' > binary; printf '\\xff a' > latin; echo a > text; chmod 444 text").await;
    for (outcome, expected) in [
        (read(&cell, "missing", None, None).await, "No such file"),
        (read(&cell, ".", None, None).await, "list it with `ls`"),
        (read(&cell, "fifo", None, None).await, "not a regular file"),
        (read(&cell, "/dev/zero", None, None).await, "not a regular file"),
        (read(&cell, "binary", None, None).await, "binary file"),
        (read(&cell, "text", Some(9), None).await, "past its end, at line 1"),
        (edit(&cell, "latin", "a", "b").await, "UTF-8"),
        (edit(&cell, "text", "z", "b").await, "was not found"),
        (write(&cell, "text", "b").await, "Permission denied"),
        (write(&cell, "huge", &"x".repeat(33 << 20)).await, "32 MiB"),
    ] {
        assert!(outcome.as_ref().is_err_and(|error| error.contains(expected)), "{expected}: {outcome:?}");
    }
}
