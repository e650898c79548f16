//! Arguments, streams, statuses and the errors of a launch.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;

use openclaw_sandbox::{Error, Launch, Stdio, spawn};
use tokio::io::AsyncWriteExt;

use crate::lifetime::Daemon;
use crate::site::{Site, copy_binary, finish, line, own_binary, run};
use crate::{BOTH, EVERY, NATIVE, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(BOTH, the_status_is_the_programs);
    suite.add(NATIVE, arguments_and_environment_arrive_whole);
    suite.add(EVERY, commands_can_reopen_their_streams);
    suite.add(BOTH, both_kinds_of_stream_carry_input_and_its_end);
    suite.add(BOTH, inherited_streams_can_be_files);
    suite.add(BOTH, a_failed_start_says_why);
    suite.add(NATIVE, no_descriptor_of_ours_leaks);
    suite.add(NATIVE, keepers_start_after_the_binary_is_replaced);
    suite.add(NATIVE, programs_are_found_from_the_childs_folder);
    suite.add(NATIVE, many_start_at_once);
}

async fn the_status_is_the_programs(site: Site) {
    for (script, code) in
        [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 143), ("kill -INT $$", 130), ("kill -PIPE $$", 141)]
    {
        for launch in [site.shell(script), site.unconfined(script)] {
            let ending = run(launch).await.ending;
            assert_eq!((ending.code(), ending.confirmed, ending.exceeded), (code, true, None), "{script}");
        }
    }
}

async fn arguments_and_environment_arrive_whole(site: Site) {
    let mut launch = site.launch("env", &[]);
    launch.env = vec![("A".into(), "old".into()), ("A".into(), "two\nlines".into())];
    assert_eq!(run(launch).await.stdout, "A=two\nlines\n");

    let mut launch = site.shell(r#"printf %s "$0" | od -An -tx1 | tr -d ' \n'; echo " ${#1} $PWD""#);
    launch.args.extend([OsString::from_vec(b"\xff\n".to_vec()), "x".repeat(100_000).into()]);
    assert_eq!(run(launch).await.stdout, format!("ff0a 100000 {}\n", site.workspace.display()));
}

async fn commands_can_reopen_their_streams(site: Site) {
    let script =
        "echo out >/dev/stdout; echo err >/dev/stderr; cat /dev/stdin <(echo sub); head -c1 /dev/urandom >/dev/null";
    let output = run(site.shell(script)).await;
    assert_eq!((output.ending.code(), output.stdout.as_str(), output.stderr.as_str()), (0, "out\nsub\n", "err\n"));
}

async fn both_kinds_of_stream_carry_input_and_its_end(site: Site) {
    for stdio in [Stdio::Pipes, Stdio::Sockets] {
        let mut child = spawn(Launch { stdio, ..site.shell("cat; echo done >/dev/stderr") }).await.unwrap();
        child.stdin.as_mut().unwrap().write_all(b"ping\n").await.unwrap();
        assert_eq!(line(&mut child.stdout).await, "ping");
        let (mut stdin, large) = (child.stdin.take().unwrap(), "x".repeat(4 << 20));
        let write = async {
            stdin.write_all(large.as_bytes()).await.unwrap();
            drop(stdin);
        };
        let output = tokio::join!(write, finish(child)).1;
        assert_eq!((output.ending.code(), output.stdout.len(), output.stderr.as_str()), (0, large.len(), "done\n"));
    }
}

async fn inherited_streams_can_be_files(site: Site) {
    let (input, log) = (site.root.join("home/input"), site.root.join("home/log"));
    fs::write(&input, "in\n").unwrap();
    let mut daemon = Daemon::command(
        &own_binary(),
        &site,
        "inherit",
        "cat /dev/stdin >>/dev/stdout; (echo x >/dev/stdin) || exit 3",
    );
    daemon
        .stdin(fs::File::open(&input).unwrap())
        .stdout(fs::File::create(&log).unwrap())
        .stderr(std::process::Stdio::null());
    assert_eq!(daemon.status().await.unwrap().code(), Some(3));
    assert_eq!([log, input].map(|file| fs::read_to_string(file).unwrap()), ["in\n", "in\n"]);
}

async fn a_failed_start_says_why(site: Site) {
    let refusal = async |launch| spawn(launch).await.unwrap_err();
    for name in ["no-such-program", "./no-such-program", "/no/such/program", ""] {
        let error = refusal(site.launch(name, &[])).await;
        assert!(matches!(&error, Error::ProgramNotFound(program) if program.as_os_str() == name), "{error}");
    }
    let error = refusal(Launch { cwd: site.root.join("missing"), ..site.shell("") }).await;
    assert!(matches!(error, Error::WorkingFolder { .. }), "{error}");
    let error = refusal(site.launch("true", &["a\0b"])).await;
    assert!(matches!(error, Error::Start { .. }), "{error}");

    // On macOS it is `sandbox-exec` that starts, and these are its exit status.
    if cfg!(target_os = "linux") {
        let hidden = site.root.join("home/tool");
        fs::write(&hidden, "#!/bin/sh\n").unwrap();
        fs::set_permissions(&hidden, PermissionsExt::from_mode(0o755)).unwrap();
        let lane_lock = Some(site.root.join("state/lane"));
        let error = refusal(Launch { lane_lock, ..site.launch(hidden.to_str().unwrap(), &[]) }).await;
        assert!(matches!(error, Error::Start { .. }) && error.to_string().contains("allowed to read it"), "{error}");
        assert!(openclaw_sandbox::wait_for_lane(&site.root.join("state/lane"), crate::site::PATIENCE).await.unwrap());
    }
}

async fn no_descriptor_of_ours_leaks(site: Site) {
    let secret = fs::File::open(site.root.join("state/token")).unwrap();
    let _inheritable = nix::unistd::dup(&secret).unwrap();
    let script = "for fd in {3..200}; do if [ -e /dev/fd/$fd ]; then echo $fd; fi; done";
    for launch in [site.shell(script), site.unconfined(script)] {
        assert_eq!(run(Launch { lane_lock: Some(site.root.join("state/lane")), ..launch }).await.stdout, "");
    }
}

async fn keepers_start_after_the_binary_is_replaced(site: Site) {
    let binary = site.root.join("home/daemon");
    copy_binary(&binary);
    let mut daemon = Daemon::start(&binary, &site, "echo started").await;
    fs::remove_file(&binary).unwrap();
    fs::write(&binary, "a new version").unwrap();
    assert_eq!(daemon.go().await.1, "started");
}

async fn programs_are_found_from_the_childs_folder(mut site: Site) {
    site.passes("mkdir -p bin first/tool second; touch second/tool; printf '#!/bin/sh\\necho found' >bin/tool; chmod +x bin/tool").await;
    site.set("PATH", "first:second:bin");
    for name in ["tool", "bin/tool", "./bin/tool"] {
        assert_eq!(run(site.launch(name, &[])).await.stdout, "found\n");
    }
}

async fn many_start_at_once(site: Site) {
    let runs = (0..24).map(|number| run(site.shell(&format!("echo {number}; exit {number}"))));
    for (output, number) in futures_util::future::join_all(runs).await.into_iter().zip(0..) {
        assert_eq!((output.ending.code(), output.stdout), (number, format!("{number}\n")));
    }
}
