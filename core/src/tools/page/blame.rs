//! Who wrote each line of a file.

use alloc::string::String;
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{location::typed_path, page_tool};
use crate::{
    engine::task::Context,
    timeline::Point,
    tools::{
        Operation, ToolError, argument,
        timeline::{Blamed, TimelineBlame},
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct PageBlame {
    /// From the project's top.
    path: String,
    line: NonZeroUsize,
    line_count: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BlamedFile {
    #[serde(flatten)]
    blamed: Blamed,
    line_count: usize,
    /// The checkpoint that has the file as it is now.
    present: Option<Point>,
}

page_tool!(PageBlame => BlamedFile, "page_blame", READS);

impl Operation for PageBlame {
    type Output = BlamedFile;

    async fn run(self, cx: &Context) -> Result<BlamedFile, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        let path =
            worktree.top.path.join(&argument::inner_path(&typed_path(cx, &self.path).await)?).absolute();
        let (line, end_line) =
            (Some(self.line), Some(self.line.saturating_add(self.line_count.saturating_sub(1))));
        let blamed = TimelineBlame { path, line, end_line, cursor: None }.run(cx).await?;
        Ok(BlamedFile {
            line_count: blamed.line_count,
            blamed,
            present: worktree.timeline(cx).await?.map(|it| Point::After(it.latest_turn)),
        })
    }
}
