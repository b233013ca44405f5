//! Archives and documents for the tests to read.

use std::io::Write;

use flate2::{
    Compression, Crc,
    write::{DeflateEncoder, GzEncoder},
};

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// With headers of this type in the oldest format. A volume's has no size.
pub fn old_tar(kind: u8, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_old();
        header.as_old_mut().linkflag = [kind];
        if kind != b'V' {
            header.set_size(content.len() as u64);
        }
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// `old` and `new` are of one length.
pub fn replaced(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    while let Some(at) = bytes.windows(old.len()).position(|part| part == old) {
        bytes[at..at + new.len()].copy_from_slice(new);
    }
    bytes
}

/// A member whose name ends in `.locked` is marked as encrypted.
pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    let (short, long) = (|it: usize| (it as u16).to_le_bytes(), |it: usize| (it as u32).to_le_bytes());
    for (name, content) in members {
        let (mut encoder, mut checksum) = (DeflateEncoder::new(Vec::new(), Compression::fast()), Crc::new());
        encoder.write_all(content).unwrap();
        checksum.update(content);
        let data = encoder.finish().unwrap();
        let start = [20, usize::from(name.ends_with(".locked")), 8, 0, 0].map(short);
        let sizes = [checksum.sum() as usize, data.len(), content.len()].map(long);
        let fields = [start.as_flattened(), sizes.as_flattened(), &short(name.len()), &[0; 2]].concat();
        directory.extend(
            [b"PK\x01\x02\x14\0", &fields[..], &[0; 10], &long(file.len()), name.as_bytes()].concat(),
        );
        file.extend([b"PK\x03\x04", &fields[..], name.as_bytes(), &data].concat());
    }
    let count = short(members.len());
    [
        &file,
        &directory,
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &long(directory.len()),
        &long(file.len()),
        &[0; 2],
    ]
    .concat()
}

/// Each page is given by its instructions. It has the font `/F`, and the form `/X`, which draws `form`.
pub fn pdf(pages: &[&str], form: &str) -> Vec<u8> {
    let stream = |keys: &str, content: &str| {
        format!("<<{keys}/Length {}>>\nstream\n{content}\nendstream", content.len())
    };
    let kids = String::from_iter((0..pages.len()).map(|page| format!("{} 0 R ", 5 + 2 * page)));
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        format!(
            "<</Type/Pages/Kids[{kids}]/Count {}/Resources<</Font<</F 3 0 R>>/XObject<</X 4 0 R>>>>>>",
            pages.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".into(),
        stream("/Subtype/Form", form),
    ];
    for page in pages {
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2));
        objects.push(stream("", page));
    }
    let (mut body, size) = (String::from("%PDF-1.4\n"), objects.len() + 1);
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", body.len());
        body += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{body}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", body.len()).into()
}
