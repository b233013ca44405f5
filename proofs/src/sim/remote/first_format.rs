//! Writing a remote of format 1, for a history to start from.

use anyhow::{Context, Result};
use cairn::internal::Disk;
use cairn_core::{
    effect::{Base, Change},
    internal::Hash,
};
use serde_json::json;

use super::{Client, History};
use crate::{
    rig::{Item, at, read_tree},
    sim::layout::find_record,
};

impl History {
    /// It lists three stashes of the first client, and two revisions. The second names a tree that no stash there has.
    pub(super) fn write_first_format(&mut self) -> Result<()> {
        let listed = [self.save(0, false)?, self.save(0, true)?, self.save(0, false)?];
        self.save(0, true)?;
        let Client { rig, held, .. } = &mut self.clients[0];
        let put = |path: String, bytes: &[u8]| {
            let put = Change::Put { place: at(Base::Remote, path), pieces: vec![bytes.to_vec().into()] };
            self.remote.apply(&[put]).expect("the remote has room");
        };
        let put_named = |folder: &str, json: &[u8]| put(format!("{folder}/{}.json", Hash::of(json)), json);
        let store = read_tree(&*rig.disk, &at(Base::Store, ""));
        let file = |path: String| match store.get(path.as_bytes()) {
            Some(Item::File(_, bytes)) => Ok(bytes.clone()),
            _ => Err(anyhow::anyhow!("the store lacks {path}")),
        };

        put("format.json".into(), br#"{"format":1}"#);
        for id in listed {
            let record = find_record(&*rig.disk, "stashes", &id).context("the stash has a record")?;
            put_named("stashes", record.split(|byte| *byte == b'\n').next().context("it has a line")?);
            self.model.stashes.entry(id).or_default().is_listed = Some(true);
        }
        for name in held.revisions.keys() {
            // A remote has a blob's content in its packs, and a save puts it into one.
            rig.put("revision", file(format!("{}/{}/{}", &name[..2], &name[2..4], &name[4..]))?);
            rig.call("fcheap_save", json!({ "path": "revision" }))?;
            let blobs = json!([{ "name": name, "content": name, "subject": Hash::of(b"subject0") }]);
            put_named("blobs", blobs.to_string().as_bytes());
        }
        for (name, pack) in read_tree(&*rig.disk, &at(Base::Store, "_cairn/packs")) {
            if let Item::File(_, bytes) = pack {
                put(format!("packs/{}", String::from_utf8(name)?), &bytes);
            }
        }
        self.model.revisions.clone_from(&held.revisions);
        self.model.exists = true;
        Ok(())
    }
}
