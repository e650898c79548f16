//! Starts real IRC servers on loopback.

use std::{path::Path, process::Stdio};

use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use crate::platforms::servers::{Port, target, until};

pub struct Server {
    pub port: Port,
    /// Only with services. Its certificate is for `localhost`, from the authority in `ca.pem`.
    pub tls_port: Port,
    _processes: Vec<Child>,
    pub folder: TempDir,
}

impl Server {
    pub async fn ngircd(password: &str) -> Self {
        let (folder, port) = (TempDir::new().expect("a folder"), Port::reserve());
        let config = format!(
            "[Global]\nName = irc.test\nInfo = test\nListen = 127.0.0.1\nPorts = {}\nPassword = {password}\n\
             MotdPhrase = test\n[Limits]\nMaxConnectionsIP = 0\nMaxPenaltyTime = 0\n\
             [Options]\nPAM = no\nIdent = no\nDNS = no\nIncludeDir =\n",
            port.number
        );
        write(folder.path(), "ngircd.conf", &config);
        let process = spawn(folder.path(), "usr/sbin/ngircd", &["--nodaemon", "--config", "ngircd.conf"]);
        accepting(&port).await;
        Self { port, tls_port: Port::reserve(), _processes: vec![process], folder }
    }

    /// InspIRCd and Atheme. On the TLS port it closes the link of a client that floods.
    pub async fn with_services() -> Self {
        let folder = TempDir::new().expect("a folder");
        let (here, [port, tls_port, link_port]) = (folder.path(), [(); 3].map(|()| Port::reserve()));
        certify(here).await;
        let modules = "cap sasl services_account spanningtree ssl_gnutls ircv3 ircv3_accounttag ircv3_batch \
                       ircv3_ctctags ircv3_msgid ircv3_servertime botmode chanhistory hidechans servprotect";
        let modules: String = modules.split(' ').map(|name| format!("<module name=\"{name}\">")).collect();
        let config = format!(
            r#"<server name="irc.test" description="test" network="Test" id="001">
            <path moduledir="{}" configdir="{here}" datadir="{here}" logdir="{here}" runtimedir="{here}">
            <sslprofile name="tls" provider="gnutls" certfile="server.pem" keyfile="server.key">
            <bind address="127.0.0.1" port="{port}" type="clients">
            <bind address="127.0.0.1" port="{tls}" type="clients" sslprofile="tls">
            <bind address="127.0.0.1" port="{link}" type="servers">
            <connect name="all" localmax="99" globalmax="99" resolvehostnames="no" useident="no">
            <connect parent="all" allow="*" port="{tls}" fakelag="no" threshold="40" commandrate="30000">
            <connect parent="all" allow="*" threshold="1000" commandrate="1000000">
            <sasl target="services.test" requiressl="no">
            <link name="services.test" ipaddr="127.0.0.1" port="{link}" sendpass="link" recvpass="link">
            <uline server="services.test" silent="yes">
            {modules}"#,
            target("peers/irc/usr/lib/inspircd/modules").display(),
            here = here.display(),
            port = port.number,
            tls = tls_port.number,
            link = link_port.number,
        );
        write(here, "inspircd.conf", &config);
        let path = here.join("inspircd.conf").display().to_string();
        let ircd = spawn(here, "usr/sbin/inspircd", &["--config", &path, "--nofork", "--nopid", "--runasroot"]);
        accepting(&port).await;

        // Atheme looks for what a module needs where Debian installs it, unless that is loaded already.
        let modules = "transport/rfc1459 protocol/base36uid protocol/inspircd backend/corestorage backend/opensex \
                       nickserv/main nickserv/register nickserv/identify nickserv/logout saslserv/main saslserv/plain";
        let load = |name| format!("loadmodule \"{}/atheme/modules/{name}\";\n", libraries());
        let config = format!(
            r#"{}serverinfo {{ name = "services.test"; desc = "test"; numeric = "00A"; recontime = 1; netname = "Test";
              adminname = "test"; adminemail = "admin@irc.test"; auth = none; casemapping = rfc1459; }};
            uplink "irc.test" {{ host = "127.0.0.1"; port = {}; password = "link"; }};
            nickserv {{ nick = "NickServ"; }}; saslserv {{ nick = "SaslServ"; }}; general {{ flood_msgs = 0; }};"#,
            modules.split(' ').map(load).collect::<String>(),
            link_port.number,
        );
        write(here, "atheme.conf", &config);
        let file = |name| here.join(name).display().to_string();
        let (config, log, pid) = (file("atheme.conf"), file("atheme.log"), file("atheme.pid"));
        let services =
            spawn(here, "usr/bin/atheme-services", &["-n", "-c", &config, "-l", &log, "-p", &pid, "-D", &file("")]);
        let linked = || async { std::fs::read_to_string(&log).ok()?.contains("finished synching").then_some(()) };
        until("Atheme", linked).await;
        Self { port, tls_port, _processes: vec![services, ircd], folder }
    }
}

fn libraries() -> String {
    target(&format!("peers/irc/usr/lib/{}-linux-gnu", std::env::consts::ARCH)).display().to_string()
}

fn write(folder: &Path, name: &str, text: &str) {
    std::fs::write(folder.join(name), text).expect("a config file");
}

fn spawn(folder: &Path, program: &str, args: &[&str]) -> Child {
    let mut command = Command::new(target("peers/irc").join(program));
    command.args(args).current_dir(folder).env("LD_LIBRARY_PATH", libraries()).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect(program)
}

async fn accepting(port: &Port) {
    until("the IRC server", || async { TcpStream::connect(("127.0.0.1", port.number)).await.ok() }).await;
}

async fn certify(folder: &Path) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false",
    ] {
        let mut openssl = Command::new("openssl");
        let output = openssl.args(request.split(' ').chain(rest.split(' '))).current_dir(folder).output().await;
        let output = output.expect("openssl");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
