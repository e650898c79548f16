//! Mail, from a real server.

use openclaw_tests::platforms::email::dovecot::{Dovecot, PASSWORD};
use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::{admitted, prompt_with};

const PASSED: &str = "Authentication-Results: mx.test;\n dmarc=pass (p=REJECT) header.from=example.test\n";

fn from_alice(subject: &str) -> String {
    format!("{PASSED}From: Alice <Alice@example.test>\nTo: reader@example.test\nSubject: {subject}\n\nHello.")
}

fn account(changes: Value) -> Value {
    json!({"hooks": {"imap": {"accounts": {"home": changes}}}})
}

async fn says(scene: &Scene, text: &str) {
    eventually(text, async || scene.cli(&["hooks", "list", "--json"]).await.ok().contains(text).then_some(())).await;
}

#[tokio::test]
async fn a_mail_starts_one_turn_and_none_again_after_a_restart() {
    let Some(mut dovecot) = Dovecot::new().await else { return };
    dovecot.deliver(&from_alice("from before")).await;
    let settings = json!({"host": "localhost", "port": dovecot.port, "user": "reader", "password": PASSWORD,
        "allowedSenders": ["alice@example.test"], "watch": {"pollSeconds": 3600}});
    let mut scene = Scene::new(account(settings)).await;
    let supervisor = scene.start().await;
    says(&scene, "anyone can forge a sender").await;
    scene.reconfigure(account(json!({"senderAuth": {"trustedAuthservIds": ["mx.test"]}}))).await;
    says(&scene, "TLS failed").await;
    scene.reconfigure(account(json!({"caFile": dovecot.folder.path().join("cert.pem")}))).await;
    says(&scene, "watching").await;

    let failed = "Authentication-Results: mx.test; spf=pass (x; dmarc=pass header.from=example.test) smtp.mailfrom=x; dmarc=fail\n";
    for unwanted in [
        format!("{failed}{}", from_alice("forged")),
        from_alice("unproven").replace("mx.test", "elsewhere.test"),
        from_alice("a stranger").replace("Alice <Alice@", "\"alice@example.test\" <mallory@"),
        format!("From: alice@example.test\n{}", from_alice("two senders")),
    ] {
        dovecot.deliver(&unwanted).await;
    }
    let html = "\nContent-Type: text/html; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n<p>Gr=FC=DFe</p>";
    dovecot.deliver(&from_alice("=?utf-8?B?w5xiZXI=?= lunch").replace("\n\nHello.", html)).await;
    let (untrusted, rest) = prompt_with(&scene, "Über lunch").await;
    assert_has(untrusted, "Grüße");
    assert_lacks(rest, "lunch");
    assert_eq!(admitted(&scene, "mail:"), 1);

    supervisor.kill().await;
    dovecot.deliver(&from_alice("while it was down")).await;
    let supervisor = scene.start().await;
    scene.model.hears("while it was down").await;
    dovecot.stop();
    dovecot.start().await;
    dovecot.deliver(&from_alice("after the server came back")).await;
    scene.model.hears("after the server came back").await;
    assert_eq!(admitted(&scene, "mail:"), 3);

    // The server numbers its mails anew, and the account moves to the place where OpenClaw has it.
    supervisor.kill().await;
    dovecot.stop();
    let mailbox = dovecot.folder.path().join("box/reader");
    for entry in std::fs::read_dir(&mailbox).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with("dovecot") && !name.contains("uidvalidity") {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
    dovecot.start().await;
    let imap = scene.config["hooks"]["imap"].clone();
    scene.configure(json!({"hooks": null, "plugins": {"entries": {"imap": {"enabled": true, "config": imap}}}}));
    let _supervisor = scene.start().await;
    says(&scene, "watching").await;
    assert_has(scene.log(), "numbered its mails anew");
    dovecot.deliver(&from_alice("renumbered")).await;
    scene.model.hears("renumbered").await;
    assert_eq!(admitted(&scene, "mail:"), 4);
    assert_eq!(std::fs::read_dir(mailbox.join("new")).unwrap().count(), 9, "no mail was marked as seen");
    assert_lacks(scene.log(), PASSWORD);
}
