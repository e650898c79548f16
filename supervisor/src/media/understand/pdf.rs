//! The text of a PDF. A small file can unpack to gigabytes, so a confined second run of our binary reads it.

use std::io::{self, Read};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::pdf_text::page_text;
use crate::app::App;
use crate::media::Content;
use crate::web::reader;

const ARGUMENT: &str = "--read-pdf";
const MAX_CHARS: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub struct Document {
    pub pages: u32,
    /// How many of them `text` covers in full.
    pub pages_read: u32,
    pub text: String,
    /// Even if it opens without a password. Providers refuse those.
    pub is_encrypted: bool,
}

pub async fn read(app: &App, pdf: &Content, max_pages: u32) -> Result<Document> {
    let _turn = app.media.programs.acquire().await?;
    let input = [&max_pages.to_le_bytes()[..], &pdf.bytes].concat();
    let read: Result<Document, String> = reader::parse(&app.machine, ARGUMENT, "the file", &input).await?;
    read.map_err(anyhow::Error::msg)
}

/// Call at the start of `main`. If this process was started to read a PDF, it does that and never returns.
pub fn enter() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT) {
        let serve = || -> Result<()> {
            let mut input = Vec::new();
            io::stdin().read_to_end(&mut input)?;
            let (max_pages, pdf) = input.split_first_chunk().context("no input")?;
            println!("{}", serde_json::to_string(&extract(pdf, u32::from_le_bytes(*max_pages)))?);
            Ok(())
        };
        std::process::exit(serve().is_err().into());
    }
}

fn extract(pdf: &[u8], max_pages: u32) -> Result<Document, &'static str> {
    let document = lopdf::Document::load_mem(pdf).map_err(|_| "the PDF is damaged")?;
    if document.is_encrypted() {
        return Err("the PDF needs a password");
    }
    let pages = document.get_pages();
    if pages.is_empty() {
        return Err("the PDF has no pages");
    }
    let (mut text, mut pages_read) = (String::new(), 0);
    for &page in pages.values().take(max_pages as usize) {
        // One page that cannot be decoded must not cost the others.
        text.push_str(&page_text(&document, page).unwrap_or_default());
        text.push('\n');
        if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
            text.truncate(end);
            break;
        }
        pages_read += 1;
    }
    let (pages, is_encrypted) = (pages.len() as u32, document.was_encrypted());
    Ok(Document { pages, pages_read, text: text.trim().to_owned(), is_encrypted })
}
