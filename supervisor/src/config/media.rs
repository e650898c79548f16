//! Gathers the media settings, which OpenClaw spreads over several sections, each under two generations of names.

use std::num::NonZeroU32;

use anyhow::Result;
use openclaw_schema::of;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::KeyPath;
use super::document::Document;
use crate::media::settings::{Attachments, Makers, MediaSettings, Models, Tts, Understanding};

pub fn load(document: &mut Document) -> Result<MediaSettings> {
    let mut media = MediaSettings {
        understanding: first(document, &["tools.media"])?,
        tts: first(document, &["tts", "messages.tts"])?,
        attachments: first(document, &["attachments", "media"])?,
        image_model: first(document, &["agents.defaults.imageModel"])?,
        makers: first(document, &["agents.defaults.mediaModels"])?,
        pdf_max_pages: first(document, &["agents.defaults.pdfMaxPages"])?,
    };
    let makers = &mut media.makers;
    for (models, older) in [(&mut makers.image, "imageGenerationModel"), (&mut makers.video, "videoGenerationModel")] {
        if models.names().is_empty() {
            *models = first(document, &[&format!("agents.defaults.{older}")])?;
        }
    }
    Ok(media)
}

/// Adds what [`load`] reads to the config's schema.
pub fn describe(root: &mut Value) {
    let places = [
        ("tools.media", of::<Understanding>()),
        ("tts", of::<Tts>()),
        ("messages.tts", of::<Tts>()),
        ("attachments", of::<Attachments>()),
        ("media", of::<Attachments>()),
        ("agents.defaults.imageModel", of::<Models>()),
        ("agents.defaults.mediaModels", of::<Makers>()),
        ("agents.defaults.imageGenerationModel", of::<Models>()),
        ("agents.defaults.videoGenerationModel", of::<Models>()),
        ("agents.defaults.pdfMaxPages", of::<NonZeroU32>()),
    ];
    for (place, schema) in places {
        *place.split('.').fold(&mut *root, |parent, key| &mut parent["properties"][key]) = schema;
    }
}

/// Reads the first of `places` that is there. A later one stays listed as ignored.
fn first<T: DeserializeOwned + Default>(document: &mut Document, places: &[&str]) -> Result<T> {
    let mut paths = places.iter().map(|place| KeyPath::dotted(place));
    let Some(path) = paths.find(|path| path.find(&mut document.root).is_some()) else { return Ok(T::default()) };
    document.ignored.retain(|ignored| *ignored != path);
    document.section(&path)
}
