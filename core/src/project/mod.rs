//! Which project a directory belongs to, who sees which projects, and when a project's things expire.
//!
//! A project is a git repository with all its worktrees, or else a directory that was made one. Each has a directory of
//! records in the store, so a call that opens one cannot come upon another's. The *shared part* is for the rest.

pub mod expiry;
mod fingerprint;
pub mod holds;
mod hooks;
mod registration;
pub mod registry;
mod scope;
mod worktree;

pub use self::{
    fingerprint::Fingerprint,
    hooks::{Client, Switch},
    registration::Project,
    registry::{LastProjects, Registry},
    scope::{Elsewhere, Scope, claimants, final_owner_of, home, owner_of, part_for, registered},
    worktree::{OutsideGit, Worktree},
};
pub use crate::store::ProjectId;
