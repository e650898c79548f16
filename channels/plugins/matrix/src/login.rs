//! From the config to a client that is the same device, with the same keys, on every start.

use std::{
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use matrix_sdk::{
    Client, SessionMeta, SessionTokens, SqliteStoreConfig,
    authentication::matrix::MatrixSession,
    config::RequestConfig,
    cross_process_lock::CrossProcessLockConfig,
    ruma::{
        OwnedDeviceId, OwnedUserId,
        api::error::ErrorKind as Refusal,
        serde::{Base64, base64::UrlSafe},
    },
};
use openclaw_channels::{Error, ErrorKind};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Bot,
    config::Config,
    error::{self, refused, sdk},
    http::{self, Http},
};

const WHOAMI: &str = "/v3/account/whoami";

/// In the shape of the answer to a login.
#[derive(Serialize, Deserialize)]
struct Session {
    user_id: OwnedUserId,
    device_id: OwnedDeviceId,
    access_token: String,
    #[serde(default)]
    homeserver: String,
}

pub async fn connect(config: Arc<Config>, state: &Path) -> Result<Bot, Error> {
    let http = Http::new(&config.homeserver)?;
    let saved = state.join("session.json");
    let session = match &config.access_token {
        Some(token) => with_token(&http, &config, token.expose_secret()).await?,
        None => with_password(&http, &config, &saved).await?,
    };
    let published = published(&http, &session).await?;
    let store = store_of(state, &session);
    // The homeserver drops a device's keys when it is logged out, and the SDK would never publish them again.
    if published.key.is_none() && store.exists() {
        std::fs::remove_dir_all(&store).map_err(unwritable)?;
    }
    let device = session.device_id.clone();
    let client = open(&http, &config, &store, session).await?;
    if published.key.is_some() && published.key != client.encryption().ed25519_key().await {
        if config.access_token.is_none() && config.device_id.is_none() {
            std::fs::remove_file(&saved).map_err(unwritable)?;
            return Err(Error::passing(format_args!("the keys of device {device} are lost; a new device comes next")));
        }
        let message = format!(
            "another program holds the keys of device {device}, and using it here would break both; \
             give `userId` and `password` without `accessToken` and `deviceId`, or a token from a new login"
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    if config.encryption() && !published.cross_signed {
        cross_sign(&client, &config, published.has_identity).await?;
    }
    Ok(Bot { client, http, config, opening: Default::default() })
}

async fn with_token(http: &Http, config: &Config, token: &str) -> Result<Session, Error> {
    #[derive(Deserialize)]
    struct Owner {
        user_id: OwnedUserId,
        device_id: Option<OwnedDeviceId>,
    }
    let owner = http::json(http.get(WHOAMI).bearer_auth(token)).await?;
    let Owner { user_id, device_id } = owner.map_err(|refusal| refused(&refusal))?;
    if config.user_id.as_ref().is_some_and(|wanted| wanted != user_id.as_str()) {
        return Err(Error::permanent(format_args!("`accessToken` belongs to {user_id}, who is not `userId`")));
    }
    let device_id = device_id.ok_or_else(|| Error::permanent("`accessToken` has no device; use one from a login"))?;
    Ok(Session { user_id, device_id, access_token: token.to_owned(), homeserver: config.homeserver.clone() })
}

async fn with_password(http: &Http, config: &Config, saved: &Path) -> Result<Session, Error> {
    let mut device = config.device_id.clone();
    let last = std::fs::read(saved).ok().and_then(|bytes| serde_json::from_slice::<Session>(&bytes).ok());
    if let Some(last) = last
        && last.homeserver == config.homeserver
        && config.user_id.as_deref() == Some(last.user_id.as_str())
        && device.as_ref().is_none_or(|device| device == last.device_id.as_str())
    {
        let Err(refusal) = http::json::<Value>(http.get(WHOAMI).bearer_auth(&last.access_token)).await? else {
            return Ok(last);
        };
        match refusal.error_kind() {
            // Only the token has expired.
            Some(Refusal::UnknownToken(unknown)) if unknown.soft_logout => device = Some(last.device_id.to_string()),
            Some(Refusal::UnknownToken(_)) => {}
            _ => return Err(refused(&refusal)),
        }
    }
    let mut login = json!({
        "type": "m.login.password",
        "identifier": { "type": "m.id.user", "user": config.user_id },
        "password": config.password.as_ref().map(ExposeSecret::expose_secret),
        "initial_device_display_name": config.device_name.as_deref().unwrap_or("OpenClaw"),
    });
    if let Some(device) = device {
        login["device_id"] = device.into();
    }
    let session = http::json::<Session>(http.post("/v3/login", &login)).await?.map_err(|refusal| {
        if refusal.error_kind() == Some(&Refusal::Forbidden) {
            return Error::new(ErrorKind::Revoked, "the homeserver refused the login; check `userId` and `password`");
        }
        refused(&refusal)
    })?;
    let session = Session { homeserver: config.homeserver.clone(), ..session };
    save(&session, saved).map_err(unwritable)?;
    Ok(session)
}

fn save(session: &Session, path: &Path) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(session)?)?;
    file.sync_all()?;
    std::fs::rename(draft, path)
}

/// What other people's clients know of this device.
struct Published {
    key: Option<String>,
    /// The account has cross-signing keys.
    has_identity: bool,
    cross_signed: bool,
}

async fn published(http: &Http, session: &Session) -> Result<Published, Error> {
    let (user, device) = (session.user_id.as_str(), session.device_id.as_str());
    let query = http.post("/v3/keys/query", &json!({ "device_keys": { user: [device] } }));
    let keys: Value = http::json(query.bearer_auth(&session.access_token)).await?.map_err(|e| refused(&e))?;
    let ours = &keys["device_keys"][user][device];
    let mut signers = keys["self_signing_keys"][user]["keys"].as_object().into_iter().flat_map(|keys| keys.keys());
    Ok(Published {
        key: ours["keys"][format!("ed25519:{device}")].as_str().map(str::to_owned),
        has_identity: keys["master_keys"][user].is_object(),
        cross_signed: signers.any(|signer| ours["signatures"][user][signer].is_string()),
    })
}

fn store_of(state: &Path, session: &Session) -> PathBuf {
    let name = format!("{} {}", session.user_id, session.device_id);
    state.join("devices").join(Base64::<UrlSafe, _>::new(name.as_bytes()).encode())
}

async fn open(http: &Http, config: &Config, store: &Path, session: Session) -> Result<Client, Error> {
    let client = Client::builder()
        .homeserver_url(&config.homeserver)
        .http_client(http.client.clone())
        .request_config(RequestConfig::new().disable_retry())
        .sqlite_store_with_config_and_cache_path(SqliteStoreConfig::with_low_memory_config(store), None::<&Path>)
        .cross_process_store_config(CrossProcessLockConfig::SingleProcess)
        .build()
        .await
        .map_err(|e| error::passing(&e))?;
    let Session { user_id, device_id, access_token, .. } = session;
    let tokens = SessionTokens { access_token, refresh_token: None };
    client.restore_session(MatrixSession { meta: SessionMeta { user_id, device_id }, tokens }).await.map_err(sdk)?;
    Ok(client)
}

/// Has the account vouch for this device. Clients warn of one that it does not, and some keep their keys from it.
async fn cross_sign(client: &Client, config: &Config, has_identity: bool) -> Result<(), Error> {
    let encryption = client.encryption();
    match &config.recovery_key {
        _ if !has_identity => {
            if let Err(error) = encryption.bootstrap_cross_signing(None).await {
                eprintln!("cannot set up cross-signing, so this device shows as unverified: {error}");
            }
        }
        Some(key) => {
            // The signature needs the device's keys to be published, which a sync does.
            crate::sync::once(client, Duration::ZERO).await?;
            let failed = |e| Error::passing(format_args!("cannot verify this device; check `recoveryKey`: {e}"));
            encryption.recovery().recover(key.expose_secret()).await.map_err(failed)?;
        }
        None => eprintln!("this device shows as unverified; `recoveryKey` lets it sign itself"),
    }
    Ok(())
}

fn unwritable(error: io::Error) -> Error {
    Error::passing(format_args!("cannot write to the channel's state folder: {error}"))
}
