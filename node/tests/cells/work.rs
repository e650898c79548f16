//! Ordinary work succeeds in the default sandbox.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use crate::support::*;

trials![
    git_commits_under_the_users_name,
    python_node_and_cc_work,
    tar_unpacks_what_another_user_packed,
    cargo_builds_with_a_toolchain_in_the_users_home,
    a_version_manager_works_without_its_credentials,
    a_long_temp_folder_can_hold_a_socket,
];

async fn git_commits_under_the_users_name() {
    let world = World::new();
    world.write(".gitconfig", "[include]\npath = .identity\n[http]\nextraHeader = SECRET\n");
    world.write(".identity", "[user]\nname = \"Zoë \\\"Z\\\" Test\"\nemail = user@example.test\n");
    let cell = world.cell();
    let author = "git commit -q --allow-empty -m m && git log -1 --format='%an <%ae>'";
    let first =
        output(&cell, &format!("git -c init.defaultBranch=x init -q && echo a > a && git add a && {author}")).await;
    assert_eq!(first, "Zoë \"Z\" Test <user@example.test>\n");
    let second = output(&cell, &format!("git config user.email work@example.test && {author}")).await;
    assert_eq!(second, "Zoë \"Z\" Test <work@example.test>\n");
    assert!(!output(&cell, "git config --list").await.contains("SECRET"));
}

async fn python_node_and_cc_work() {
    let world = World::new();
    let cell = world.cell();
    let python =
        "python3 -c 'import getpass, ssl, sqlite3, tempfile; tempfile.TemporaryFile(); getpass.getuser(); print(6*7)'";
    let node = "node -e 'os.cpus(); console.log(String(child_process.execSync(\"printf 42\")))'";
    let cc = "printf '#include <stdio.h>\\nint main(){puts(\"42\");}' > a.c && cc a.c -o a && ./a";
    let npm = r#"echo '{"scripts": {"answer": "echo 42"}}' > package.json && npm run -s answer"#;
    for command in [python, node, npm, cc, "echo 42 > /dev/stderr", "cat <(echo 42)", "$SHELL -c 'echo ${BASH:+42}'"] {
        assert_eq!(output(&cell, command).await, "42\n", "{command}");
    }
}

async fn tar_unpacks_what_another_user_packed() {
    let world = World::new();
    let pack = "import tarfile; entry = tarfile.TarInfo('theirs'); entry.uid = entry.gid = 1234\n\
                with tarfile.open('a.tar', 'w') as archive: archive.addfile(entry)";
    let command = format!("python3 -c \"{pack}\" && tar -xf a.tar && tar -cf b.tar theirs && tar -tf b.tar");
    assert_eq!(output(&world.cell(), &command).await, "theirs\n");
}

async fn cargo_builds_with_a_toolchain_in_the_users_home() {
    let world = World::new();
    let sysroot = PathBuf::from(env::var_os("TEST_RUST_SYSROOT").expect("run through tests/isolate"));
    fs::create_dir_all(world.home.join(".rustup/toolchains")).unwrap();
    symlink(sysroot, world.home.join(".rustup/toolchains/linked")).unwrap();
    // Like rustup's own proxies, these find the toolchain through RUSTUP_HOME, and otherwise under HOME.
    for tool in ["cargo", "rustc"] {
        let proxy =
            format!("#!/bin/sh\nexec \"${{RUSTUP_HOME:-$HOME/.rustup}}/toolchains/linked/bin/{tool}\" \"$@\"\n");
        world.write_program(format!(".cargo/bin/{tool}"), &proxy);
    }
    world.write(".cargo/config.toml", "[build]\ntarget-dir = \".openclaw-supervisor/workspace/built\"\n");
    let credentials = world.write(".cargo/credentials.toml", "token = \"SECRET\"");

    let mut world = world;
    world.prepend_to_path(&world.home.join(".cargo/bin"));
    let cell = world.cell();
    let build = "cargo new -q --vcs none hello && cd hello && cargo build -q --offline && ../built/debug/hello";
    assert_eq!(output(&cell, build).await, "Hello, world!\n");
    blocked(&cell, &format!("cat {}", credentials.display()), "`sandbox.read`").await;

    let config = world.write(".cargo/config.toml", "[registry]\ntoken = \"SECRET\"\n");
    blocked(&world.cell(), &format!("cat {}", config.display()), "`sandbox.read`").await;
}

async fn a_version_manager_works_without_its_credentials() {
    let mut world = World::new();
    let tool = world.write_program(".nvm/versions/node/v1/bin/tool", "#!/bin/sh\ncat \"$NVM_DIR/alias/default\"\n");
    world.write(".nvm/alias/default", "v1");
    let npmrc = world.write(".nvm/versions/node/v1/etc/npmrc", "SECRET");
    // Neither a link that leaves the toolchain nor a variable that points at the home folder opens anything.
    symlink(world.home.join("notes"), world.home.join(".nvm/notes")).unwrap();
    world.setup.environment.insert("JAVA_HOME".into(), world.home.to_str().unwrap().into());
    let private = world.write_program("bin/tool", "#!/bin/sh\necho SECRET\n");
    world.prepend_to_path(tool.parent().unwrap());
    world.prepend_to_path(private.parent().unwrap());

    let cell = world.cell();
    assert_eq!(output(&cell, "tool").await, "v1");
    assert_eq!(cell.resolver().find_program("tool"), Some(tool));
    for path in [npmrc, world.home.join(".nvm/notes/diary")] {
        blocked(&cell, &format!("cat {}", path.display()), "`sandbox.read`").await;
    }
}

async fn a_long_temp_folder_can_hold_a_socket() {
    let world = World::new();
    let cell = world.cell();
    let made = output(&cell, "mktemp \"$TMPDIR/XXXXXX\"").await;
    assert!(made.len() < 60 && fs::canonicalize(made.trim()).unwrap().starts_with(&world.state), "{made}");
    output(&cell, &format!("test -f {made}")).await;
}
