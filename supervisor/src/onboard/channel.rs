//! Connecting one chat platform.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Changes, Onboarding, Terminal, accept, say};
use crate::config::Settings;
use crate::doctor;

pub struct Platform {
    name: &'static str,
    title: &'static str,
    how: &'static str,
    /// The keys that are no secret, each with its question.
    keys: &'static [(&'static str, &'static str)],
    token: Option<Credential>,
    app_token: Option<Credential>,
}

#[derive(Clone, Copy)]
struct Credential {
    key: &'static str,
    label: &'static str,
    /// Where it is looked for when it is not given.
    variable: &'static str,
    /// Keys that would be used in its place.
    rivals: &'static [&'static str],
    is_needed: bool,
}

const fn needs(key: &'static str, label: &'static str, variable: &'static str) -> Credential {
    Credential { key, label, variable, rivals: &[], is_needed: true }
}

static PLATFORMS: [Platform; 5] = [
    Platform {
        name: "telegram",
        title: "Telegram",
        how: "Send /newbot to https://t.me/BotFather, which answers with a token.",
        keys: &[],
        token: Some(Credential { rivals: &["tokenFile"], ..needs("botToken", "Bot token", "TELEGRAM_BOT_TOKEN") }),
        app_token: None,
    },
    Platform {
        name: "discord",
        title: "Discord",
        how: "Create an application at https://discord.com/developers/applications. On its Bot page, turn on Message \
              Content Intent and copy the token. Then invite the bot to a server of yours.",
        keys: &[],
        token: Some(needs("token", "Bot token", "DISCORD_BOT_TOKEN")),
        app_token: None,
    },
    Platform {
        name: "slack",
        title: "Slack",
        how: "Create an app at https://api.slack.com/apps from the manifest in docs/channels/slack.md, and install it.",
        keys: &[],
        token: Some(needs("botToken", "Bot token, xoxb-", "SLACK_BOT_TOKEN")),
        app_token: Some(needs("appToken", "App-level token, xapp-", "SLACK_APP_TOKEN")),
    },
    Platform {
        name: "matrix",
        title: "Matrix",
        how: "Make an account for the bot on any homeserver. The plugin openclaw-channel-matrix must be installed.",
        keys: &[("homeserver", "Homeserver, as https://HOST"), ("userId", "The bot's id, as @NAME:HOST")],
        token: Some(Credential { rivals: &["accessToken"], ..needs("password", "Its password", "MATRIX_PASSWORD") }),
        app_token: None,
    },
    Platform {
        name: "irc",
        title: "IRC",
        how: "Register a nick for the bot with the network's NickServ.",
        keys: &[("host", "Server"), ("nick", "The bot's nick")],
        token: Some(Credential {
            rivals: &["sasl.passwordFile"],
            is_needed: false,
            ..needs("sasl.password", "Its account's password, if it has one", "IRC_ACCOUNT_PASSWORD")
        }),
        app_token: None,
    },
];

#[derive(Clone)]
pub struct Wish {
    pub platform: Option<&'static Platform>,
    pub token: Option<String>,
    pub app_token: Option<String>,
    pub keys: Vec<(String, Value)>,
}

impl Onboarding<'_> {
    /// The channel that the rest is about, if any.
    pub(super) async fn channel(&mut self, given: Wish) -> Result<Option<&'static str>> {
        let (settings, checks) = (self.changes.preview().await?, !self.options.skip_health);
        let terminal = self.terminal.filter(|_| !self.options.skip_channels && given.token.is_none());
        let Some(terminal) = terminal else {
            let Some(platform) = given.platform else { return Ok(None) };
            self.keep(platform.grant(self.changes.clone(), &settings, &given, checks).await?)?;
            return Ok(Some(platform.name));
        };
        let mut named = given.platform;
        loop {
            let platform = match named.take() {
                Some(platform) => platform,
                None => match choose(terminal, &settings)? {
                    (Some(platform), true) => platform,
                    (kept, _) => return Ok(kept.map(|platform| platform.name)),
                },
            };
            let wish = platform.ask(terminal, &settings, given.clone())?;
            match platform.grant(self.changes.clone(), &settings, &wish, checks).await {
                Ok(changes) => return self.keep(changes).map(|()| Some(platform.name)),
                Err(error) => say(format!("That did not work: {error:#}")),
            }
        }
    }
}

/// The platform, and whether it is to be set up.
fn choose(terminal: Terminal, settings: &Settings) -> Result<(Option<&'static Platform>, bool)> {
    let is_on = |platform: &&Platform| settings.chats.accounts.keys().any(|id| id.channel == platform.name);
    let kept = PLATFORMS.iter().filter(is_on).map(|it| (format!("Keep {}", it.title), (Some(it), false)));
    let new = PLATFORMS.iter().map(|it| (it.title.to_owned(), (Some(it), true)));
    let none = ("None for now".to_owned(), (None, false));
    terminal.choose("Where do you want to chat and approve?", kept.chain(new).chain([none]).collect())
}

impl Platform {
    /// One that has no questions of its own is set up by `--channel-option` alone.
    pub fn named(name: &str) -> &'static Self {
        PLATFORMS.iter().find(|platform| platform.name == name).unwrap_or_else(|| {
            let name = name.to_owned().leak();
            Box::leak(Box::new(Self { name, title: name, how: "", keys: &[], token: None, app_token: None }))
        })
    }

    fn written<'a>(&self, settings: &'a Settings, key: &str) -> &'a Value {
        settings.written(&format!("channels.{}.{key}", self.name))
    }

    fn has(&self, settings: &Settings, credential: &Credential) -> bool {
        let mut keys = [credential.key, "accounts"].into_iter().chain(credential.rivals.iter().copied());
        keys.any(|key| !self.written(settings, key).is_null())
    }

    fn ask(&self, terminal: Terminal, settings: &Settings, mut wish: Wish) -> Result<Wish> {
        say(self.how);
        for (key, question) in self.keys {
            if wish.keys.iter().all(|(given, _)| given != key) {
                let answer = terminal.text(question, self.written(settings, key).as_str())?;
                wish.keys.push(((*key).to_owned(), answer.into()));
            }
        }
        let secret = |credential: &Credential| {
            let Credential { label, variable, .. } = credential;
            terminal.secret(&match (self.has(settings, credential), settings.variable(variable)) {
                (true, _) => format!("{label}, or Enter to keep it"),
                (false, Some(_)) => format!("{label}, or Enter for the one in {variable}"),
                (false, None) => (*label).to_owned(),
            })
        };
        wish.token = self.token.as_ref().map(secret).transpose()?.flatten();
        if let Some(credential) = self.app_token.as_ref().filter(|_| wish.app_token.is_none()) {
            wish.app_token = secret(credential)?;
        }
        Ok(wish)
    }

    /// With `checks`, the platform is asked whether it takes the token.
    async fn grant(&self, mut changes: Changes, before: &Settings, wish: &Wish, checks: bool) -> Result<Changes> {
        let (title, path) = (self.title, |key: &str| format!("channels.{}.{key}", self.name));
        let by_variable = "give its secrets as --channel-option 'KEY=${VARIABLE}', with the variable in .env";
        ensure!(wish.token.is_none() || self.token.is_some(), "onboard knows no token of {title}; {by_variable}");
        ensure!(wish.app_token.is_none() || self.app_token.is_some(), "{title} has no app-level token");
        for (key, _) in self.keys {
            let is_known = wish.keys.iter().any(|(given, _)| given == key) || !self.written(before, key).is_null();
            ensure!(
                is_known || !self.written(before, "accounts").is_null(),
                "{title} needs --channel-option {key}=..."
            );
        }
        let credentials = [(self.token, &wish.token, "--token"), (self.app_token, &wish.app_token, "--app-token")];
        for (credential, given, flag) in credentials {
            let Some(credential) = credential.filter(|it| given.is_some() || !self.has(before, it)) else { continue };
            let Credential { key, variable, rivals, is_needed, .. } = credential;
            match given.clone().or_else(|| before.variable(variable)) {
                Some(secret) => changes.set_secret(&path(key), secret.trim()),
                None if is_needed => {
                    bail!("{title} needs its {key}: set {variable}, or give {flag}-env or {flag}-file")
                }
                None => {}
            }
            let written = rivals.iter().filter(|rival| !self.written(before, rival).is_null());
            written.for_each(|rival| changes.remove(&path(rival)));
        }
        // With no key at all, the section must still be there.
        if self.written(before, "enabled") == false || self.token.is_none() && wish.keys.is_empty() {
            changes.set(&path("enabled"), json!(true));
        }
        // One that reads the same may be a variable, which stays.
        let new = wish.keys.iter().filter(|(key, value)| self.written(before, key) != value);
        new.for_each(|(key, value)| changes.set(&path(key), value.clone()));

        let settings = changes.preview().await?;
        let is_ignored =
            |key: &&String| settings.warnings.iter().any(|it| it.contains(&format!("{}: not sup", path(key))));
        if let Some(key) = wish.keys.iter().map(|(key, _)| key).find(is_ignored) {
            bail!("{title} has no key {key:?}; docs/channels/{}.md lists them", self.name);
        }
        let account =
            settings.chats.accounts.values().find(|account| account.channel == self.name && account.is_default);
        let why = settings.warnings.iter().find(|warning| warning.contains(&format!("channels.{}", self.name)));
        let why = why.map_or("check its name, and give its keys with --channel-option", String::as_str);
        let account = account.with_context(|| format!("{title} would stay off: {why}"))?;
        if checks {
            accept(Some(doctor::channels::credential(account).await))?;
        }
        Ok(changes)
    }
}
