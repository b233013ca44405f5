//! Dropping stashes from a remote. Their content stays until a vacuum.

use alloc::rc::Rc;

use super::{Remote, Result, migrate::migrate, remote::ledger::Ledger};
use crate::stash::Record;

/// Returns whether the remote was migrated from format 1.
pub async fn drop_stashes(mut remote: Remote, records: &[Rc<Record>]) -> Result<bool> {
    if records.is_empty() {
        return Ok(false);
    }
    let mut ledger = Ledger::default();
    ledger.head.dropped.extend(records.iter().map(|record| remote.ledger.key_for(record).0));
    let was_upgraded = migrate(&mut remote).await?;
    remote.publish(ledger).await.map(|()| was_upgraded)
}
