//! What a child can read and write, and which profiles are refused.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use openclaw_sandbox::{Error, NetworkGuard, Profile, spawn};

use crate::site::{SECRET, Site, own_binary};
use crate::{BOTH, EVERY, NATIVE, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(EVERY, grants_work);
    suite.add(EVERY, nothing_else_can_be_read);
    suite.add(EVERY, nothing_else_can_be_written);
    suite.add(EVERY, links_lead_nowhere);
    suite.add(BOTH, modes_and_times_are_guarded_or_reported);
    suite.add(NATIVE, a_profile_that_exposes_something_is_refused);
    suite.add(NATIVE, a_grant_redirected_by_a_link_is_refused);
}

async fn grants_work(mut site: Site) {
    let single = site.root.join("home/single");
    fs::write(&single, "").unwrap();
    site.profile.write.push(single.clone());
    site.profile.read.push(site.root.join("not-installed"));
    let script = "cat $ROOT/skills/skill; mkdir -p a/b; echo x >a/f; mv a/f a/b/g; ln -s a link; chmod 700 a; touch a
        echo y >a/b/g; mv a/b/g $TMPDIR; cat $TMPDIR/g; rm -r a; echo z >$ROOT/home/single; ls /etc/ /usr/bin >/dev/null";
    assert_eq!(site.passes(script).await, "publicy\n");
    assert_eq!(fs::read_to_string(single).unwrap(), "z\n");
    assert_eq!(fs::read_to_string(site.root.join("state/token")).unwrap(), SECRET, "the daemon itself is not confined");
}

async fn nothing_else_can_be_read(site: Site) {
    for script in ["cat ../token", "cat ../other/notes", "cat $ROOT/home/.ssh/key", "ls ..", "ls $ROOT/home"] {
        site.blocks(script).await;
    }
}

async fn nothing_else_can_be_written(site: Site) {
    for script in [
        "echo x >>../token",
        "echo x >../new",
        "echo x >$ROOT/skills/skill",
        "perl -e 'truncate(qq($ENV{ROOT}/skills/skill), 0) or die'",
        "perl -MFcntl -e 'sysopen(F, qq($ENV{ROOT}/skills/skill), O_RDONLY | O_TRUNC) or die'",
        "mkdir $ROOT/skills/new",
        "mv ../other ../moved",
        "rm $ROOT/home/.ssh/key",
        "mv $ROOT/tmp $ROOT/home/tmp",
    ] {
        site.blocks(script).await;
    }
}

async fn links_lead_nowhere(site: Site) {
    for script in [
        "ln -sf ../token soft; cat soft",
        "ln -sfn $ROOT/home home; cat home/.ssh/key",
        "ln ../token hard",
        "ln $ROOT/skills/skill writable",
        "ln -sf ../other/notes soft; ln -L soft followed",
        "mv ../token stolen",
    ] {
        site.blocks(script).await;
    }
}

async fn modes_and_times_are_guarded_or_reported(site: Site) {
    let protection = site.protection();
    let guarded = cfg!(target_os = "macos") || protection.network == NetworkGuard::Namespace;
    assert_eq!(protection.not_enforced.iter().any(|gap| gap.contains("The mode, times")), !guarded);
    let attribute = match cfg!(target_os = "linux") {
        true => "python3 -c 'import os; os.setxattr(\"../token\", \"user.a\", b\"\")'",
        false => "xattr -w a b ../token",
    };
    for script in ["chmod 666 ../token", "touch -c -t 200001010000 ../token", "chgrp $(id -g) ../token", attribute] {
        // BSD's `chgrp` skips a change that changes nothing.
        if guarded && !(cfg!(target_os = "macos") && script.starts_with("chgrp")) {
            site.blocks(script).await;
        } else {
            site.passes(script).await;
        }
    }
}

fn with(site: &Site, read: &[PathBuf], write: &[PathBuf]) -> Profile {
    let Profile { read: more_read, write: more_write, .. } = &site.profile;
    Profile { read: [read, more_read].concat(), write: [write, more_write].concat(), ..site.profile.clone() }
}

async fn a_profile_that_exposes_something_is_refused(mut site: Site) {
    let root = site.root.clone();
    symlink(root.join("home"), root.join("alias")).unwrap();
    for grant in ["/", "state", "home", "home/.ssh", "alias", "skills/../state"].map(|path| [root.join(path)]) {
        for profile in [with(&site, &grant, &[]), with(&site, &[], &grant)] {
            assert!(matches!(profile.check(), Err(Error::Exposes { .. })), "{grant:?}");
        }
    }
    let binary = with(&site, &[], &[own_binary().parent().unwrap().into()]).check();
    assert!(matches!(binary, Err(Error::Exposes { protected, .. }) if protected == own_binary()));
    assert!(matches!(with(&site, &["relative".into()], &[]).check(), Err(Error::BadPath { .. })));
    assert!(matches!(with(&site, &[], &[root.join("missing")]).check(), Err(Error::BadPath { .. })));
    symlink("loop", root.join("loop")).unwrap();
    assert!(matches!(with(&site, &[root.join("loop")], &[]).check(), Err(Error::BadPath { .. })));

    // A file that the child could create, and one that it could swap by changing a link.
    symlink(root.join("home/.ssh/key"), site.workspace.join("link")).unwrap();
    for protected in ["future.json", "link"] {
        site.profile.protected = vec![site.workspace.join(protected)];
        assert!(matches!(spawn(site.shell("touch ran")).await, Err(Error::Exposes { .. })), "{protected}");
    }
    assert!(!site.workspace.join("ran").exists());
}

async fn a_grant_redirected_by_a_link_is_refused(site: Site) {
    site.passes("ln -s ../token a; ln -s $ROOT/home b; mkdir real; ln -s real inside; ln -s /usr/bin/env tool").await;
    fs::create_dir(site.root.join("home/documents")).unwrap();
    symlink(site.root.join("state/other"), site.root.join("shared")).unwrap();
    for grant in
        [site.workspace.join("a"), site.workspace.join("b/documents"), site.root.join("shared")].map(|path| [path])
    {
        for profile in [with(&site, &grant, &[]), with(&site, &[], &grant)] {
            assert!(matches!(profile.check(), Err(Error::Redirected { .. })), "{grant:?}");
        }
    }

    // Links that open nothing new are harmless, and so is the user's own link to the state folder.
    symlink(site.root.join("state"), site.root.join("alias")).unwrap();
    let write = [site.workspace.join("inside"), site.root.join("alias/other")];
    with(&site, &[site.workspace.join("tool")], &write).check().unwrap();
}
