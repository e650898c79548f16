//! `openclaw-embedder MODEL_FOLDER` answers each line of stdin, a JSON list of texts, with a line that lists their
//! vectors. It needs no network, and ends with its input.

use std::io::{BufRead, Write};
use std::path::Path;

use anyhow::{Context, Error, Result};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tokenizers::{Tokenizer, TruncationParams};

/// Sentence models are trained on short texts, so a longer one is read in windows of this many tokens.
const WINDOW: usize = 256;

struct Model {
    tokenizer: Tokenizer,
    bert: BertModel,
}

impl Model {
    fn load(folder: &Path) -> Result<Self> {
        let read = |name| {
            let path = folder.join(name);
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config: Config = serde_json::from_slice(&read("config.json")?).context("config.json is no BERT model's")?;
        let mut tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?).map_err(Error::msg)?;
        let windows = TruncationParams { max_length: WINDOW.min(config.max_position_embeddings), ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(windows)).map_err(Error::msg)?;
        let weights = VarBuilder::from_buffered_safetensors(read("model.safetensors")?, DTYPE, &Device::Cpu)?;
        Ok(Self { tokenizer, bert: BertModel::load(weights, &config)? })
    }

    /// The mean over all tokens.
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let first = self.tokenizer.encode(text, true).map_err(Error::msg)?;
        let mut tokens = Vec::new();
        for window in [&first].into_iter().chain(first.get_overflowing()) {
            let ids = Tensor::new(window.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
            tokens.push(self.bert.forward(&ids, &ids.zeros_like()?, None)?.squeeze(0)?);
        }
        Ok(Tensor::cat(&tokens, 0)?.mean(0)?.to_vec1()?)
    }
}

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("usage: openclaw-embedder MODEL_FOLDER")?;
    let model = Model::load(folder.as_ref())?;
    for line in std::io::stdin().lock().lines() {
        let texts: Vec<String> = serde_json::from_str(&line?).context("expected a JSON list of texts")?;
        let vectors = texts.iter().map(|text| model.embed(text)).collect::<Result<Vec<_>>>()?;
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&vectors)?)?;
    }
    Ok(())
}
