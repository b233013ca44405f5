//! `format.json`, which gives a remote its format, and says how its key is derived.

use alloc::{collections::BTreeMap, string::String, vec};
use core::cell::RefCell;

use argon2::{Algorithm, Argon2, Params, Version};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use unicode_normalization::UnicodeNormalization;

use crate::{
    engine::{
        effect::{Base, Change, IoError, IoResult, Piece, Place, if_present},
        hash::Hash,
        json,
        limits::REMOTE_KEY_CHARACTERS,
        task::{Context, Pending},
    },
    share::{Result, ShareError},
    store::{layout, storage::Cipher},
};

/// It has no index. It can be read, and its first write migrates it.
pub const FIRST_FORMAT: u64 = 1;
const NEWEST_FORMAT: u64 = 2;
const MARKER_BYTES: usize = 4096;

/// OWASP's choice for Argon2id. Every command pays it, and it takes some tens of milliseconds.
const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;
/// A marker may ask for no more work than this, in KiB times passes.
const MOST_WORK: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub format: u64,
    /// Whether objects of format 1 may lie beside the index, as they do until a migration has finished.
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    pub upgraded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encryption {
    argon2id: Derivation,
    /// It tells the right key from a wrong one, and so this remote from any other.
    pub check: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Derivation {
    salt: Hash,
    memory_kib: u32,
    passes: u32,
}

/// So that a server derives each key once.
#[derive(Default)]
pub struct DerivedKeys(RefCell<BTreeMap<Base, (Encryption, Cipher)>>);

pub fn place(base: Base) -> Place {
    Place::at(base).child("format.json")
}

fn keys(cx: &Context) -> Result<&[String]> {
    cx.tuning().remote_keys.0.as_deref().map_err(|why| ShareError::UnreadableKey(why.clone()))
}

impl Marker {
    pub const UPGRADED: Self = Self { format: NEWEST_FORMAT, upgraded: true, encryption: None };

    pub fn request(cx: &Context, place: &Place) -> Pending<Piece> {
        cx.read(place.span(0, MARKER_BYTES))
    }

    /// `None` if there is no remote.
    pub fn parse(piece: IoResult<Piece>) -> Result<Option<Self>> {
        let Some(Piece { bytes, .. }) = if_present(piece).map_err(ShareError::Remote)? else {
            return Ok(None);
        };
        let format =
            serde_json::from_slice::<serde_json::Value>(&bytes).ok().and_then(|it| it["format"].as_u64());
        match (format, serde_json::from_slice(&bytes)) {
            (Some(format), _) if format > NEWEST_FORMAT => Err(ShareError::NewerFormat(format)),
            (Some(FIRST_FORMAT), _) => Ok(Some(Self { format: FIRST_FORMAT, ..Self::UPGRADED })),
            (Some(NEWEST_FORMAT), Ok(marker)) => Ok(Some(marker)),
            _ => Err(ShareError::DamagedMarker),
        }
    }

    pub async fn new(cx: &Context, base: Base, is_encrypted: bool) -> Result<Self> {
        let mut marker = Self { format: NEWEST_FORMAT, upgraded: false, encryption: None };
        if is_encrypted {
            let key = keys(cx)?.first().filter(|key| key.chars().count() >= REMOTE_KEY_CHARACTERS);
            let argon2id = Derivation {
                salt: Hash::of((cx.random_name() + &cx.random_name()).as_bytes()),
                memory_kib: cx.tuning().key_memory_kib.unwrap_or(MEMORY_KIB),
                passes: PASSES,
            };
            let (check, cipher) = argon2id.derive(cx, key.ok_or(ShareError::WeakKey)?).await?;
            let encryption = Encryption { argon2id, check };
            cx.caches().remote_keys.0.borrow_mut().insert(base, (encryption, cipher));
            marker.encryption = Some(encryption);
        }
        Ok(marker)
    }

    /// A client of an earlier version holds no election, so this still asks the server to replace nothing.
    pub async fn create(self, cx: &Context, base: Base) -> Result<()> {
        let bytes = json::to_string(&self).into();
        match cx.apply([Change::Create { place: place(base), mode: layout::FILE_MODE, bytes }]).await {
            Err(IoError::AlreadyExists) => Ok(()),
            created => created.map_err(ShareError::Remote),
        }
    }

    pub async fn put(self, cx: &Context, place: Place) -> Result<()> {
        let pieces = vec![json::to_string(&self).into()];
        cx.apply([Change::Put { place, pieces }]).await.map_err(ShareError::Remote)
    }
}

impl Encryption {
    /// With whichever key is the right one.
    pub async fn unlock(self, cx: &Context, base: Base) -> Result<Cipher> {
        let derived = &cx.caches().remote_keys.0;
        if let Some((_, cipher)) = derived.borrow().get(&base).filter(|(known, _)| *known == self) {
            return Ok(cipher.clone());
        }
        for key in keys(cx)? {
            let (check, cipher) = self.argon2id.derive(cx, key).await?;
            if check.0.ct_eq(&self.check.0).into() {
                derived.borrow_mut().insert(base, (self, cipher.clone()));
                return Ok(cipher);
            }
        }
        Err(if keys(cx)?.is_empty() { ShareError::NoKey } else { ShareError::WrongKey })
    }
}

impl Derivation {
    async fn derive(self, cx: &Context, key: &str) -> Result<(Hash, Cipher)> {
        let key = String::from(key);
        cx.compute(move || self.run(&key)).await?.ok_or(ShareError::DamagedMarker)
    }

    fn run(self, key: &str) -> Option<(Hash, Cipher)> {
        let Self { salt, memory_kib, passes } = self;
        if u64::from(memory_kib) * u64::from(passes) > MOST_WORK {
            return None;
        }
        let argon2 =
            Argon2::new(Algorithm::Argon2id, Version::V0x13, Params::new(memory_kib, passes, 1, None).ok()?);
        // Keyboards differ in how they spell an accent.
        let key = String::from_iter(key.nfkc());
        let mut master = [0; 32];
        argon2.hash_password_into(key.as_bytes(), &salt.0, &mut master).ok()?;
        let check = Hash(blake3::derive_key("cairn remote 2 key check", &master));
        Some((check, Cipher(blake3::derive_key("cairn remote 2 objects", &master))))
    }
}
