//! Linking the device by a QR code, and unlinking it.

use std::{io, path::Path, time::Duration};

use openclaw_channels::{Error, Notice, Screen};
use tokio::time::timeout;
use whatsapp_rust::prelude::Event;

use crate::{
    WARNING,
    config::Config,
    library::Library,
    refusal::{self, Lasts, Refusal},
    session::{Connection, Opened, device_folder},
};

/// WhatsApp's codes last 160 seconds in all, and the library gives the first sync 180.
const TIME_TO_LINK: Duration = Duration::from_secs(420);
const TIME_TO_UNLINK: Duration = Duration::from_secs(60);
const SCAN: &str = "On the phone, open WhatsApp > Settings > Linked devices > Link a device, and scan this code.";

pub async fn link<L: Library>(config: &Config, state_dir: &Path, screen: &dyn Screen) -> Result<String, Error> {
    let folder = device_folder(state_dir);
    match Refusal::in_force(&folder) {
        Some(Refusal { lasts: Lasts::UntilLogin, .. }) => forget(&folder).await?,
        Some(ban) => return Err(ban.error),
        None => {}
    }
    let opened = Opened::<L>::new(config, &folder).await?;
    let session = opened.session.clone();
    if let Some(me) = session.library.me() {
        return Ok(format!("Linked to {} already. To link anew, log out first.", me.number));
    }
    screen.show(Notice { text: format!("Warning: {WARNING}\n"), qr: None }).await?;
    let (mut connection, _) = opened.dial();
    let paired = timeout(TIME_TO_LINK, pair(&mut connection, screen)).await;
    connection.close().await;
    paired.map_err(|_| Error::permanent("WhatsApp did not complete the link in time; try again"))??;
    Ok(format!("Linked to {}.", session.me()?.number))
}

async fn pair<L: Library>(connection: &mut Connection<L>, screen: &dyn Screen) -> Result<(), Error> {
    loop {
        let notice = match &*connection.next().await? {
            Event::PairingQrCode(qr) => Notice {
                text: format!("{SCAN} It lasts {} seconds.\n", qr.timeout.as_secs()),
                qr: Some(qr.code.clone()),
            },
            Event::PairSuccess(_) => Notice { text: "Scanned. Keep WhatsApp open on the phone.".into(), qr: None },
            Event::Connected(_) => return Ok(()),
            Event::PairingQrCodesExhausted(_) => {
                return Err(Error::permanent("no code was scanned in time; try again"));
            }
            Event::PairError(failure) => {
                return Err(Error::permanent(format_args!("linking failed: {}", failure.error)));
            }
            Event::QrScannedWithoutMultidevice(_) => {
                return Err(Error::permanent("update WhatsApp on the phone first"));
            }
            Event::PairPasskeyRequest(_) => {
                return Err(Error::permanent("WhatsApp wants a passkey to link this account, and the plugin has none"));
            }
            _ => continue,
        };
        screen.show(notice).await?;
    }
}

/// The keys go whether or not WhatsApp can be told.
pub async fn unlink<L: Library>(config: &Config, state_dir: &Path) -> Result<String, Error> {
    let folder = device_folder(state_dir);
    let said = match tell_whatsapp::<L>(config, &folder).await {
        Ok(true) => "Unlinked, and the device's keys are deleted.".into(),
        Ok(false) => "It was not linked.".into(),
        Err(error) if error.kind == openclaw_channels::ErrorKind::Revoked => {
            "WhatsApp had logged it out already. The device's keys are deleted.".into()
        }
        Err(error) => format!(
            "The device's keys are deleted, but WhatsApp could not be told ({error}). \
             Remove it on the phone too, under Linked devices."
        ),
    };
    forget(&folder).await.map(|()| said)
}

/// Whether there was anything to tell.
async fn tell_whatsapp<L: Library>(config: &Config, folder: &Path) -> Result<bool, Error> {
    if let Some(refusal) = Refusal::in_force(folder) {
        return Err(refusal.error);
    }
    let opened = Opened::<L>::new(config, folder).await?;
    let session = opened.session.clone();
    if session.library.me().is_none() {
        return Ok(false);
    }
    let (mut connection, _) = opened.dial();
    let told = timeout(TIME_TO_UNLINK, async {
        connection.connected().await?;
        session.library.unlink().await.map_err(refusal::failed)
    });
    let told = told.await;
    connection.close().await;
    told.map_err(|_| Error::passing("no answer in time"))?.map(|()| true)
}

async fn forget(folder: &Path) -> Result<(), Error> {
    match tokio::fs::remove_dir_all(folder).await {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::permanent(format_args!("cannot delete {}: {error}", folder.display())))
        }
        _ => Ok(()),
    }
}
