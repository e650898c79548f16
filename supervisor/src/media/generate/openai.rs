//! OpenAI's format: images come in the answer, and a video is a job.

use anyhow::{Context, Result};
use async_trait::async_trait;
use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::{Value, json};

use super::{Maker, Order, Progress, decode, fetch};
use crate::media::service::{self, Service, brief, without_nulls};
use crate::media::{Content, Kind};

pub struct OpenAi {
    pub service: Service,
    pub model: String,
}

#[async_trait]
impl Maker for OpenAi {
    async fn submit(&self, kind: Kind, order: &Order, picture: Option<&Content>) -> Result<Progress> {
        let mut fields = json!({"model": self.model, "prompt": order.prompt, "size": size(kind, order)});
        if kind == Kind::Video {
            fields["seconds"] = json!(order.duration_seconds.map(|seconds| seconds.to_string()));
            let request = self.service.post("videos")?.multipart(form(fields, "input_reference", picture)?);
            let answer = service::json(request).await?;
            let is_plain = |id: &&str| id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let id = answer["id"].as_str().filter(is_plain).context("its answer names no job")?;
            return Ok(Progress::Accepted(json!({"id": id})));
        }
        fields["n"] = json!(order.count);
        let request = match picture {
            Some(_) => self.service.post("images/edits")?.multipart(form(fields, "image", picture)?),
            None => self.service.post("images/generations")?.json(&without_nulls(fields)),
        };
        let (answer, mut images) = (service::json(request).await?, Vec::new());
        for image in answer["data"].as_array().into_iter().flatten().take(order.count.unwrap_or(1) as usize) {
            images.push(match image["b64_json"].as_str() {
                Some(data) => decode(data)?,
                None => fetch(&self.service, image["url"].as_str().context("its answer holds no image")?).await?,
            });
        }
        Ok(Progress::Done(images))
    }

    async fn check(&self, ticket: &Value) -> Result<Progress> {
        let url = self.service.url(&format!("videos/{}", ticket["id"].as_str().unwrap_or_default()));
        let job = service::json(self.service.request(Method::GET, &url)?).await?;
        Ok(match job["status"].as_str() {
            Some("completed") => {
                let video = service::bytes(self.service.request(Method::GET, &format!("{url}/content"))?).await?;
                Progress::Done(vec![Content::new(video)])
            }
            Some(status @ ("failed" | "cancelled" | "expired")) => {
                Progress::Failed(brief(job["error"]["message"].as_str().unwrap_or(status)))
            }
            _ => Progress::Working,
        })
    }
}

/// This API takes no ratio, so it gets its usual size of that shape.
fn size(kind: Kind, order: &Order) -> Option<&str> {
    let by_ratio = || {
        let (width, height) = order.aspect_ratio.as_ref()?.split_once(':')?;
        let (width, height) = (width.trim().parse::<f32>().ok()?, height.trim().parse::<f32>().ok()?);
        Some(match kind {
            Kind::Video if width < height => "720x1280",
            Kind::Video => "1280x720",
            _ if width < height => "1024x1536",
            _ if width > height => "1536x1024",
            _ => "1024x1024",
        })
    };
    order.size.as_deref().or_else(by_ratio)
}

fn form(fields: Value, picture_field: &'static str, picture: Option<&Content>) -> Result<Form> {
    let mut form = Form::new();
    for (name, value) in without_nulls(fields).as_object().into_iter().flatten() {
        form = form.text(name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    Ok(match picture {
        Some(picture) => form.part(picture_field, picture.part()?),
        None => form,
    })
}
