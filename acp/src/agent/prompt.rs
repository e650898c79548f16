//! A prompt's blocks, sorted into the person's words, images and the files that came along.

use agent_client_protocol::Error;
use serde::Serialize;

use super::request::invalid;
use super::schema::{ContentBlock, EmbeddedResourceResource};

#[derive(Default)]
pub struct Prompt {
    /// With a Markdown link in the place of each resource.
    pub text: String,
    pub images: Vec<Image>,
    pub resources: Vec<Resource>,
}

pub struct Image {
    /// Base64.
    pub data: String,
    pub mime_type: String,
}

#[derive(Serialize)]
pub struct Resource {
    pub uri: String,
    pub text: String,
}

impl Prompt {
    pub(super) fn read(blocks: Vec<ContentBlock>) -> Result<Self, Error> {
        let (mut prompt, mut after_text) = (Self::default(), false);
        for block in blocks {
            // An editor splits a sentence around a mention, but two texts in a row are two paragraphs.
            let follows_text = std::mem::replace(&mut after_text, matches!(block, ContentBlock::Text(_)));
            match block {
                ContentBlock::Text(it) => prompt.text.extend([if follows_text { "\n" } else { "" }, &it.text]),
                ContentBlock::Image(it) => prompt.images.push(Image { data: it.data, mime_type: it.mime_type }),
                ContentBlock::ResourceLink(it) => prompt.mention(&it.name, &it.uri),
                ContentBlock::Resource(it) => prompt.embed(it.resource),
                _ => return Err(invalid("a prompt may hold text, images and resources, but no audio")),
            }
        }
        Ok(prompt)
    }

    fn embed(&mut self, resource: EmbeddedResourceResource) {
        let uri = match resource {
            EmbeddedResourceResource::TextResourceContents(it) => {
                self.resources.push(Resource { uri: it.uri.clone(), text: it.text });
                it.uri
            }
            // Other bytes are no use to a model, which gets the link and can open the file.
            EmbeddedResourceResource::BlobResourceContents(it) => {
                let image = it.mime_type.filter(|mime_type| mime_type.starts_with("image/"));
                self.images.extend(image.map(|mime_type| Image { data: it.blob, mime_type }));
                it.uri
            }
            _ => return,
        };
        self.mention(uri.rsplit('/').next().unwrap_or_default(), &uri);
    }

    fn mention(&mut self, name: &str, uri: &str) {
        if self.text.ends_with(|last: char| !last.is_whitespace()) {
            self.text.push(' ');
        }
        self.text.push_str(&format!("[@{name}]({uri})"));
    }
}
