//! The `apply_patch` tool.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use openclaw_tests::{Scene, assert_has};
use serde_json::json;

fn patch(body: &str) -> String {
    crate::call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")}))
}

#[tokio::test]
async fn a_patch_changes_all_of_its_files_or_none_and_each_is_judged() {
    let mut scene = Scene::new(json!({})).await;
    let write = |name: &str, text: &str| scene.write(scene.workspace.join(name), text);
    write("code", "fn a() {\n    same\n}\n\nfn b() {\n    same\n}\n");
    write("windows", "\u{feff}one\r\ntwo  \r\nthree");
    write("old", "gone\n");
    symlink("old", scene.workspace.join("alias")).unwrap();
    write("locked", "fixed\n");
    fs::set_permissions(scene.workspace.join("locked"), fs::Permissions::from_mode(0o444)).unwrap();
    scene.write_script(scene.workspace.join("run"), "echo 1");
    let (_supervisor, mut operator) = scene.run().await;

    let undone = "*** Add File: added\n+x\n*** Delete File: code";
    for (rest, problem) in [
        ("*** Update File: old\n@@\n-absent\n+new", "these lines were not found"),
        ("*** Add File: old\n+again", "exists"),
        ("*** Delete File: absent", "no such file"),
        ("*** Update File: locked\n-fixed\n+changed", "Permission denied"),
        ("*** Update File: old\nno mark", "line 6 of the patch"),
        ("--- a/old", "`*** Update File: PATH`"),
        ("*** Update File: old\n-gone\n+one\n*** Update File: alias\n-gone\n+two", "are the same file"),
        ("*** Update File: old\n*** Move to: ../outside", "tools.exec.applyPatch.workspaceOnly"),
    ] {
        assert_has(operator.ask(&patch(&format!("{undone}\n{rest}"))).await, problem);
        assert_eq!((scene.read("added"), scene.read("code").is_some()), (None, true), "{rest}");
    }
    let (card, _) =
        operator.ask_and_answer(&patch("*** Add File: added\n+x\n*** Add File: .git/config\n+y"), "deny").await;
    assert_eq!(card["command"], "apply_patch added, .git/config");

    let body = "*** Add File: new/file\n+hello\n\n+there\n\n*** Delete File: old\n\
        *** Update File: code\n@@ fn b() {\n-    same\n+    other\n@@\n+// end\n*** End of File\n\
        *** Update File: windows\n@@\n one\n two\n+between\n\n\
        *** Update File: run\n*** Move to: bin/run\n-echo 1\n+echo 2";
    assert_eq!(operator.ask(&patch(body)).await, "RESULT: Patched:\nA new/file\nD old\nM code\nM windows\nM bin/run");
    let expected = [
        ("new/file", Some("hello\n\nthere\n")),
        ("old", None),
        ("run", None),
        ("code", Some("fn a() {\n    same\n}\n\nfn b() {\n    other\n}\n// end\n")),
        ("windows", Some("\u{feff}one\r\ntwo  \r\nbetween\r\nthree")),
    ];
    for (name, text) in expected {
        assert_eq!(scene.read(name).as_deref(), text, "{name}");
    }
    assert_eq!(operator.ask_and_answer("! bin/run", "allow-once").await.1, "2");

    scene.reconfigure(json!({"tools": {"exec": {"applyPatch": {"allowModels": ["gpt-5.5"]}}}})).await;
    assert_has(operator.ask(&patch("*** Delete File: code")).await, "NO TOOL");
}
