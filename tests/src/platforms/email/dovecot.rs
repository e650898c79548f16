//! A real Dovecot on loopback, with IMAP over TLS and LMTP.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Group, Pid, User, getuid};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::platforms::servers::until;
use crate::{Scene, in_time, peers};

pub const PASSWORD: &str = "dummy-mail-password";

pub struct Dovecot {
    process: Option<Child>,
    pub folder: TempDir,
    pub port: u16,
    lmtp: u16,
}

impl Dovecot {
    pub async fn new() -> Option<Self> {
        peers::installed("Dovecot", PathBuf::from("/usr/lib/dovecot/lmtp"))?;
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let (here, port, lmtp) = (folder.path(), Scene::free_port(), Scene::free_port());
        let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(here.join("cert.pem"), certified.cert.pem()).unwrap();
        fs::write(here.join("key.pem"), certified.signing_key.serialize_pem()).unwrap();
        fs::set_permissions(here, fs::Permissions::from_mode(0o777)).unwrap();
        // It keeps no mail as root.
        let user = if getuid().is_root() { User::from_name("nobody") } else { User::from_uid(getuid()) };
        let user = user.unwrap().unwrap();
        let (group, user, here) = (Group::from_gid(user.gid).unwrap().unwrap().name, user.name, here.display());
        let config = format!(
            "base_dir = {here}/run\nstate_dir = {here}/state\nlog_path = /dev/stderr\nmail_location = maildir:{here}/box/%n\n\
             protocols = imap lmtp\nlisten = 127.0.0.1\nssl_cert = <{here}/cert.pem\nssl_key = <{here}/key.pem\n\
             default_login_user = {user}\ndefault_internal_user = {user}\ndefault_internal_group = {group}\nfirst_valid_uid = 1\n\
             passdb {{\n driver = static\n args = password={PASSWORD}\n}}\n\
             userdb {{\n driver = static\n args = uid={user} gid={group} allow_all_users=yes\n}}\n\
             service anvil {{\n chroot =\n}}\n\
             service imap-login {{\n chroot =\n inet_listener imap {{\n port = 0\n }}\n inet_listener imaps {{\n port = {port}\n }}\n}}\n\
             service lmtp {{\n inet_listener lmtp {{\n port = {lmtp}\n }}\n}}\n"
        );
        fs::write(folder.path().join("dovecot.conf"), config).unwrap();
        let mut dovecot = Self { process: None, folder, port, lmtp };
        dovecot.start().await;
        Some(dovecot)
    }

    pub async fn start(&mut self) {
        let (config, log) = (self.folder.path().join("dovecot.conf"), self.folder.path().join("log"));
        let log = fs::File::options().create(true).append(true).open(log).unwrap();
        fs::set_permissions(self.folder.path().join("log"), fs::Permissions::from_mode(0o666)).unwrap();
        let process = self
            .process
            .insert(Command::new("/usr/sbin/dovecot").arg("-F").arg("-c").arg(config).stderr(log).spawn().unwrap());
        let lmtp = self.lmtp;
        let listens = || {
            assert!(process.try_wait().unwrap().is_none(), "Dovecot did not start");
            async move { TcpStream::connect(("127.0.0.1", lmtp)).await.ok() }
        };
        until("Dovecot", listens).await;
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill(Pid::from_raw(process.id().cast_signed()), Signal::SIGTERM);
            process.wait().unwrap();
        }
    }

    /// Returns once the mail is in the mailbox of `reader`.
    pub async fn deliver(&self, mail: &str) {
        let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", self.lmtp)).await.unwrap());
        let data = format!("{}\r\n.\r\n", mail.replace('\n', "\r\n"));
        for line in [
            "",
            "LHLO test\r\n",
            "MAIL FROM:<sender@example.test>\r\n",
            "RCPT TO:<reader@example.test>\r\n",
            "DATA\r\n",
            &data,
        ] {
            stream.write_all(line.as_bytes()).await.unwrap();
            let mut reply = String::new();
            while reply.as_bytes().get(3) != Some(&b' ') {
                reply.clear();
                assert_ne!(in_time("LMTP", stream.read_line(&mut reply)).await.unwrap(), 0);
            }
            assert!(reply.starts_with(['2', '3']), "{reply}");
        }
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            eprintln!(
                "---- Dovecot's log ----\n{}",
                fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
            );
        }
    }
}
