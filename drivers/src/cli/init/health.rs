//! Whether the hooks that `init` registered are still there, and have ever been called.

use std::path::Path;

use cairn_core::internal::{Client, HookExtent, HookUse};

use super::{
    clients::{Registration, approval},
    update::program_in,
};
use crate::cli::{Result, files, terminal::word};

/// One for each client that is turned on in the project and takes no checkpoints.
pub fn hook_warnings(uses: &[HookUse]) -> Vec<String> {
    let warning = |HookUse { client, has_fired }: &HookUse| {
        let name = word(client);
        match fault(*client) {
            Ok(Some(fault)) => Some(format!(
                "{name}'s hooks {fault}, so its turns get no checkpoints; run `cairn init {name}`"
            )),
            _ if !has_fired => Some(format!(
                "{name}'s hooks have never fired here. If you have used it since `cairn init`: {}",
                approval(*client)
            )),
            _ => None,
        }
    };
    uses.iter().filter_map(warning).collect()
}

fn fault(client: Client) -> Result<Option<String>> {
    let document = Registration::of_account()?.hooks_document(client, HookExtent::Projects)?;
    let text = files::read(&document.path)?.unwrap_or_default();
    if !document.content.is_in(&text) {
        return Ok(Some(format!("are missing from {}", document.path.display())));
    }
    let gone =
        program_in(&text).filter(|program| Path::new(program).is_absolute() && !Path::new(program).exists());
    Ok(gone.map(|program| format!("call {program}, which is gone")))
}
