//! Keeps a ticket's comments and images within limits, whichever tracker they come from.

use qrspi_io::text;
use qrspi_model::{Discussion, Error, ErrorKind, Image, Result, TicketComment};
use url::Url;

use crate::http::Reply;

const MAX_COMMENTS: usize = 50;
const MAX_COMMENT_BYTES: usize = 8 << 10;
const MAX_IMAGES: usize = 10;
pub(crate) const MAX_IMAGE_BYTES: usize = 5 << 20;

/// The kinds of image that models read.
const EXTENSIONS: [&str; 4] = ["png", "jpg", "gif", "webp"];

/// What a tracker has of a ticket, with the addresses of the images that were uploaded to it.
pub(crate) struct Found {
    pub images_in_description: Vec<Url>,
    /// The comments of members, oldest first.
    pub comments: Vec<(TicketComment, Vec<Url>)>,
    /// Whether there are older comments, which were not read.
    pub has_older: bool,
}

impl Found {
    pub fn within_limits(self, download: impl Fn(&Url) -> Result<Reply>) -> Result<Discussion> {
        let mut discussion = Discussion::default();
        let too_many = self.comments.len().saturating_sub(MAX_COMMENTS);
        if too_many > 0 || self.has_older {
            discussion.left_out.push("the oldest comments".into());
        }
        let mut addresses = self.images_in_description;
        for (mut comment, images) in self.comments.into_iter().skip(too_many) {
            comment.body = text::head(&comment.body, MAX_COMMENT_BYTES);
            discussion.comments.push(comment);
            for image in images {
                if addresses.iter().all(|known| known.path() != image.path()) {
                    addresses.push(image);
                }
            }
        }
        if addresses.len() > MAX_IMAGES {
            let rest = format!("the images after the first {MAX_IMAGES}");
            discussion.left_out.push(rest);
        }
        for address in addresses.iter().take(MAX_IMAGES) {
            // The query may be a signature, which would let anybody read the file.
            let url = address[..url::Position::AfterPath].to_owned();
            match download(address).and_then(|reply| image_in(reply, &url)) {
                Ok(image) => discussion.images.push(image),
                Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
                Err(error) => discussion.left_out.push(format!("{url}: {error}")),
            }
        }
        Ok(discussion)
    }
}

fn image_in(reply: Reply, url: &str) -> Result<Image> {
    let bytes = reply.ok()?.into_body();
    if bytes.len() > MAX_IMAGE_BYTES {
        let mebibytes = MAX_IMAGE_BYTES >> 20;
        return Err(Error::refused(format!("it is over {mebibytes} MiB")));
    }
    let extension = infer::get(&bytes).map(|kind| kind.extension());
    let extension = extension
        .filter(|it| EXTENSIONS.contains(it))
        .ok_or_else(|| Error::refused("it is not a PNG, JPEG, GIF or WebP image"))?;
    Ok(Image {
        url: url.into(),
        extension,
        bytes,
    })
}
