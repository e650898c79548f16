//! Writes a macOS Seatbelt profile. Among its rules the last that matches wins.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::profile::{Grants, Reach};

const BASE: &str = include_str!("seatbelt.sb");
const BROWSER: &str = include_str!("browser.sb");
const MESSAGES: &str = include_str!("messages.sb");

/// The arguments for `sandbox-exec`, up to the program. Paths go as parameters, so none is ever parsed as a rule.
pub(crate) fn arguments(grants: &Grants, reach: &Reach, browser: bool, messages: bool) -> Vec<OsString> {
    let (mut rules, mut arguments) = (vec![BASE.to_owned()], vec![]);
    rules.extend(browser.then(|| BROWSER.to_owned()));
    rules.extend(messages.then(|| MESSAGES.to_owned()));
    let mut define = |path: &PathBuf| {
        let name = format!("PATH{}", arguments.len());
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(path);
        arguments.push(definition);
        format!("(param \"{name}\")")
    };

    rules.extend(grants.list.iter().map(|path| format!("(allow file-read* (literal {}))", define(path))));
    rules.extend(grants.read.iter().map(|path| format!("(allow file-read* (subpath {}))", define(path))));
    for path in grants.write.iter().map(define) {
        rules.extend([
            format!("(allow file-read* file-write* file-link file-ioctl (subpath {path}))"),
            // Rules follow names, so a granted folder must not be swapped for a link.
            format!("(deny file-write-unlink (require-all (literal {path}) (vnode-type DIRECTORY)))"),
            format!("(allow network-bind network-inbound (local unix-socket (subpath {path})))"),
            format!("(allow network-outbound (remote unix-socket (subpath {path})))"),
        ]);
    }

    match reach {
        Reach::None => {}
        Reach::Proxied { exit, publish } => {
            let connect = |port| format!("(allow network-outbound (remote tcp \"localhost:{port}\"))");
            let serve = |port| format!("(allow network-bind network-inbound (local tcp \"localhost:{port}\"))");
            rules.extend([exit].into_iter().chain(publish).map(connect).chain(publish.iter().map(serve)));
        }
        Reach::Open => rules.extend([
            "(allow network-bind network-inbound (local ip \"*:*\"))".into(),
            "(allow network-outbound (remote ip \"*:*\") (literal \"/private/var/run/mDNSResponder\"))".into(),
        ]),
    }
    arguments.extend(["-p".into(), rules.join("\n").into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grants() -> Grants {
        Grants { read: vec!["/usr".into()], write: vec!["/w/a\") (allow default) ;".into()], list: vec!["/etc".into()] }
    }

    /// The definitions, and the rules without their comments.
    fn generate(reach: Reach) -> (Vec<String>, String) {
        let all: Vec<_> =
            arguments(&grants(), &reach, false, false).into_iter().map(|text| text.into_string().unwrap()).collect();
        let [definitions @ .., flag, profile, end] = all.as_slice() else { panic!("{all:?}") };
        assert_eq!((flag.as_str(), end.as_str()), ("-p", "--"));
        let rules: Vec<_> = profile.lines().filter(|line| !line.trim_start().starts_with(';')).collect();
        (definitions.to_vec(), rules.join("\n"))
    }

    fn address_rules(reach: Reach) -> Vec<String> {
        let rules = generate(reach).1;
        rules.lines().filter(|line| line.contains("network") && !line.contains("unix-socket")).map(Into::into).collect()
    }

    #[test]
    fn the_profile_starts_closed_and_is_well_formed() {
        for reach in [Reach::None, Reach::Proxied { exit: 1, publish: vec![2] }, Reach::Open] {
            let rules = generate(reach).1;
            assert!(rules.starts_with("(version 1)\n(deny default)\n"));
            let depth = rules.chars().try_fold(0u32, |depth, letter| match letter {
                '(' => Some(depth + 1),
                ')' => depth.checked_sub(1),
                _ => Some(depth),
            });
            assert_eq!((depth, rules.matches('"').count() % 2), (Some(0), 0));
        }
    }

    #[test]
    fn paths_are_parameters_with_the_rights_of_their_grant() {
        let (definitions, rules) = generate(Reach::None);
        assert_eq!(definitions, ["-DPATH0=/etc", "-DPATH1=/usr", "-DPATH2=/w/a\") (allow default) ;"]);
        assert!(!rules.contains("allow default"));
        let naming = |name: &str| rules.lines().filter(|line| line.contains(name)).collect::<Vec<_>>();
        assert_eq!(naming("PATH0"), [r#"(allow file-read* (literal (param "PATH0")))"#]);
        assert_eq!(naming("PATH1"), [r#"(allow file-read* (subpath (param "PATH1")))"#]);
        assert_eq!(
            naming("PATH2")[0],
            r#"(allow file-read* file-write* file-link file-ioctl (subpath (param "PATH2")))"#
        );
        assert!(naming("unix-socket").iter().all(|rule| rule.contains("PATH2")));
    }

    #[test]
    fn apple_events_go_to_messages_alone_and_only_when_asked_for() {
        let event_rules = |messages| {
            let all = arguments(&grants(), &Reach::None, false, messages).join(" ".as_ref()).into_string().unwrap();
            all.lines().filter(|line| line.contains("appleevent-send")).map(str::to_owned).collect::<Vec<_>>()
        };
        assert_eq!(event_rules(false), [""; 0]);
        assert_eq!(event_rules(true), [r#"(allow appleevent-send (appleevent-destination "com.apple.MobileSMS"))"#]);
    }

    #[test]
    fn the_network_is_the_exit_and_the_published_ports() {
        assert_eq!(address_rules(Reach::None), [""; 0]);
        assert_eq!(
            address_rules(Reach::Proxied { exit: 4000, publish: vec![3000] }),
            [
                r#"(allow network-outbound (remote tcp "localhost:4000"))"#,
                r#"(allow network-outbound (remote tcp "localhost:3000"))"#,
                r#"(allow network-bind network-inbound (local tcp "localhost:3000"))"#,
            ]
        );
    }
}
