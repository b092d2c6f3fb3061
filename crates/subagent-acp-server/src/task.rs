//! The blocks of a prompt as a task, and a client's MCP servers as ones to lend.

use std::io::Write;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{self as acp, ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use subagent_core::McpServer;
use subagent_host::{Attachment, ImageFile, Order};
use tempfile::TempPath;

use crate::errors::{failed, refused};

const MAX_SERVER_NAME_BYTES: usize = 64;

/// What a prompt holds. Its images are in files for as long as this lives.
#[derive(Default)]
pub(crate) struct Task {
    pub(crate) text: String,
    attachments: Vec<Attachment>,
    images: Vec<(ImageFile, TempPath)>,
}

impl Task {
    pub(crate) fn of(blocks: Vec<ContentBlock>) -> Result<Self, Error> {
        let (mut task, mut texts) = (Self::default(), Vec::new());
        for block in blocks {
            match block {
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::ResourceLink(link) => {
                    texts.push(format!("[{}]({})", link.name, link.uri))
                }
                ContentBlock::Image(image) => {
                    task.images.push(save(&image.data, &image.mime_type)?)
                }
                ContentBlock::Resource(acp::EmbeddedResource {
                    resource: EmbeddedResourceResource::TextResourceContents(file),
                    ..
                }) => task.attachments.push(Attachment { name: file.uri, text: file.text }),
                _ => {
                    return Err(refused(
                        "a prompt can hold only text, images, links and text files",
                    ));
                }
            }
        }
        task.text = texts.join("\n\n");
        Ok(task)
    }

    pub(crate) fn is_only_text(&self) -> bool {
        self.attachments.is_empty() && self.images.is_empty()
    }

    pub(crate) fn give_to(&self, order: &mut Order) {
        order.task.clone_from(&self.text);
        for attachment in &self.attachments {
            order.options.attachments.get_or_insert_default().push(attachment.clone());
        }
        for (image, _) in &self.images {
            order.options.images.get_or_insert_default().push(image.clone());
        }
    }
}

fn save(data: &str, media_type: &str) -> Result<(ImageFile, TempPath), Error> {
    let bytes = STANDARD.decode(data).map_err(|_| refused("an image is not in base64"))?;
    let kind: String =
        media_type.trim_start_matches("image/").matches(char::is_alphanumeric).take(8).collect();
    let mut file = tempfile::NamedTempFile::with_suffix(format!(".{kind}")).map_err(failed)?;
    file.write_all(&bytes).map_err(failed)?;
    let path = file.into_temp_path();
    Ok((ImageFile::try_from(path.to_path_buf()).map_err(refused)?, path))
}

/// The server to lend, under a name that agents take. Only one on stdio can be lent.
pub(crate) fn to_lend(server: acp::McpServer) -> Result<McpServer, Error> {
    let acp::McpServer::Stdio(server) = server else {
        return Err(refused("only MCP servers on stdio are supported"));
    };
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = server.name.chars().map(plain).take(MAX_SERVER_NAME_BYTES).collect();
    let lent = McpServer::new(name, server.command.to_string_lossy()).args(server.args);
    Ok(server.env.into_iter().fold(lent, |lent, variable| lent.env(variable.name, variable.value)))
}
