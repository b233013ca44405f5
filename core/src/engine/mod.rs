//! What every layer stands on: effects, the tasks that await them, and the plain types that they share.

pub mod effect;
pub mod error;
pub mod grants;
pub mod hash;
pub mod json;
pub mod limits;
pub mod page;
pub mod path;
pub mod settings;
pub mod task;
pub mod time;
pub mod tuning;
