//! The patch of a binary file, as `git diff --binary` writes it.

use alloc::{format, string::String, vec::Vec};

use flate2::{Compress, Compression, FlushCompress};
use gix_index::hash::{Kind, ObjectId, hasher};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line begins with the one that stands for its length.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Git checks both sides by their ids. With `is_reversible`, the patch holds the old content too.
pub fn binary_patch(old: Option<&[u8]>, new: Option<&[u8]>, is_reversible: bool) -> Option<String> {
    let mut patch = format!("index {}..{}\nGIT binary patch\n", blob_id(old)?, blob_id(new)?);
    for content in [new].into_iter().chain(is_reversible.then_some(old)).map(Option::unwrap_or_default) {
        patch += &format!("literal {}\n", content.len());
        for line in deflate(content)?.chunks(LENGTHS.len()) {
            patch.push(LENGTHS[line.len() - 1].into());
            patch.extend(line.chunks(4).flat_map(base85));
            patch.push('\n');
        }
        patch.push('\n');
    }
    Some(patch)
}

/// `None` for content that is made to collide.
fn blob_id(content: Option<&[u8]>) -> Option<ObjectId> {
    let Some(content) = content else { return Some(Kind::Sha1.null()) };
    let mut hasher = hasher(Kind::Sha1);
    hasher.update(format!("blob {}\0", content.len()).as_bytes());
    hasher.update(content);
    hasher.try_finalize().ok()
}

fn deflate(content: &[u8]) -> Option<Vec<u8>> {
    let mut deflated = Vec::with_capacity(content.len() + content.len() / 4 + 64);
    let status = Compress::new(Compression::default(), true).compress_vec(
        content,
        &mut deflated,
        FlushCompress::Finish,
    );
    (status.ok()? == flate2::Status::StreamEnd).then_some(deflated)
}

fn base85(group: &[u8]) -> [char; 5] {
    let mut padded = [0; 4];
    padded[..group.len()].copy_from_slice(group);
    [4, 3, 2, 1, 0].map(|place| DIGITS[(u32::from_be_bytes(padded) / 85_u32.pow(place) % 85) as usize].into())
}
