//! Dropping stashes from a remote. Their content stays until a vacuum.

use alloc::rc::Rc;

use super::{Remote, Result, remote::ledger::Ledger};
use crate::stash::Record;

/// Returns whether the remote had to be upgraded for it.
pub async fn drop_stashes(remote: &Remote, records: &[Rc<Record>]) -> Result<bool> {
    if records.is_empty() {
        return Ok(false);
    }
    let (was_upgraded, mut ledger) = (remote.upgrade().await?, Ledger::default());
    ledger.head.dropped.extend(records.iter().map(|record| remote.ledger.key_for(record).0));
    remote.publish(ledger).await.map(|()| was_upgraded)
}
