//! The actions that give a file: screenshot, PDF and download.

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::element::Area;
use super::page::Page;
use super::request::{Click, ImageType, Locator, MAX_FILE_BYTES};
use super::{File, Outcome, text};
use crate::read_bytes_beneath;

/// Models take no image with a longer side.
const MAX_PIXELS: f64 = 8000.0;

impl Page<'_> {
    pub async fn screenshot(&self, locator: &Locator, whole: Option<bool>, kind: Option<ImageType>) -> Result<Outcome> {
        self.call("Page.bringToFront", json!({})).await?;
        let mut part = None;
        if locator.is_given() {
            let element = self.find(locator).await?;
            element.reveal().await?;
            part = Some(element.area().await?);
        }
        let metrics = self.call("Page.getLayoutMetrics", json!({})).await?;
        let number = |of: &str, key: &str| metrics[of][key].as_f64().unwrap_or_default();
        let (left, top) = (number("cssVisualViewport", "pageX"), number("cssVisualViewport", "pageY"));
        let (width, height) = (number("cssContentSize", "width"), number("cssContentSize", "height"));
        let area = part.map(|part| Area { x: part.x + left, y: part.y + top, ..part });
        let area = area.or((whole == Some(true)).then_some(Area { x: 0.0, y: 0.0, width, height }));

        let kind = kind.unwrap_or(ImageType::Png);
        let mut options = json!({"format": kind, "captureBeyondViewport": area.is_some()});
        if let Some(Area { x, y, width, height }) = area {
            let (width, height) = (width.min(MAX_PIXELS), height.min(MAX_PIXELS));
            options["clip"] = json!({"x": x, "y": y, "width": width, "height": height, "scale": 1});
        }
        let name = if kind == ImageType::Png { "screenshot.png" } else { "screenshot.jpg" };
        let outcome = file(name, &self.call("Page.captureScreenshot", options).await?)?;
        let is_cut = area.is_some_and(|area| area.width.max(area.height) > MAX_PIXELS);
        Ok(if is_cut { outcome.with("truncated", format!("cut at {MAX_PIXELS} pixels")) } else { outcome })
    }

    pub async fn pdf(&self) -> Result<Outcome> {
        file("page.pdf", &self.call("Page.printToPDF", json!({"printBackground": true})).await?)
    }

    /// The download that a click or an address starts, or with neither, the oldest that nobody has taken.
    pub async fn download(&self, locator: &Locator, url: Option<&str>) -> Result<Outcome> {
        let mut earlier: Vec<_> = self.browser.tabs.borrow().downloads.iter().map(|it| it.guid.clone()).collect();
        match url {
            _ if locator.is_given() => self.click(locator, &Click::default()).await?,
            Some(url) => {
                let answer = self.call("Page.navigate", json!({"url": url})).await?;
                let error = answer["errorText"].as_str().unwrap_or("it is a page to show; `pdf` saves one");
                ensure!(error == "net::ERR_ABORTED", "that cannot be downloaded: {error}");
            }
            None => earlier.clear(),
        }
        let ended = self.browser.until(|tabs| {
            let download = tabs.downloads.iter().find(|download| !earlier.contains(&download.guid))?;
            Some((download.guid.clone(), download.name.clone(), download.ending.clone()?))
        });
        let (guid, name, ending) = ended.await;
        self.browser.tabs.send_modify(|tabs| tabs.downloads.retain(|download| download.guid != guid));
        let folder = self.browser.downloads().to_owned();
        let take = move || {
            let bytes = read_bytes_beneath(&folder, &guid, MAX_FILE_BYTES);
            let _ = std::fs::remove_file(folder.join(guid));
            bytes.map(|bytes| bytes.map(|bytes| BASE64_STANDARD.encode(bytes)))
        };
        let content = tokio::task::spawn_blocking(take).await?;
        ending.map_err(|why| anyhow!("{name} was not downloaded: {why}"))?;
        let base64 = content?.with_context(|| format!("{name} has vanished"))?;
        Ok(Outcome { file: Some(File { name, base64 }), ..Outcome::default() })
    }
}

fn file(name: &str, answer: &Value) -> Result<Outcome> {
    let base64 = text(&answer["data"]).to_owned();
    ensure!(base64.len() / 4 * 3 <= MAX_FILE_BYTES, "it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
    Ok(Outcome { file: Some(File { name: name.to_owned(), base64 }), ..Outcome::default() })
}
