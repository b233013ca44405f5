//! What a bisection has found.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Brief, Tell, Wording, count};
use crate::{
    timeline::bisect::{Finding, Site, Verdict},
    tools::timeline::Bisected,
};

const IN_PLACE: &str = "the copy does not behave as the project does. An editable install may point back at the project, \
    or the command may need `.git` or build output. --in-place runs it in the project, and returns to the present afterwards.";

fn conclusion(Finding { verdict, site, steps, runs, .. }: &Finding) -> String {
    let effort = format!("{} among {}", count(runs.len(), "run"), count(*steps, "step"));
    let mismatch = |did: &str, is_known: bool, advice: &str| match site {
        Site::InPlace if is_known => {
            format!("A kept run {did} there, so the command is flaky, or goes by more than the files.")
        }
        Site::InPlace => advice.into(),
        Site::Copy if is_known => format!("A kept run {did} there, so {IN_PLACE}"),
        Site::Copy => format!("{advice} If it {did} in the project, {IN_PLACE}"),
    };
    match verdict {
        Verdict::Found { step } => format!("The command first fails after {step} ({effort})."),
        Verdict::AmongSkipped { among } => {
            let steps = Vec::from_iter(among.iter().map(ToString::to_string)).join(", ");
            format!(
                "The command first fails after one of {steps}, of which it skips all but the last ({effort})."
            )
        }
        Verdict::Flaky { at } => {
            format!("The command is flaky: its runs at {at} have ended differently, so no turn is named.")
        }
        Verdict::DoesNotFail { at, is_known } => {
            format!(
                "The command does not fail at {at}. {}",
                mismatch("failed", *is_known, "So there is nothing to find.")
            )
        }
        Verdict::DoesNotPass { at, is_known } => {
            let advice = "Give a point where it passed, as in --good @12.";
            format!("The command does not pass at {at} either. {}", mismatch("passed", *is_known, advice))
        }
    }
}

impl Tell for Bisected {
    fn tell(&self, wording: &Wording) -> Brief {
        let digest = &self.finding.digest;
        Brief::default()
            .lines([conclusion(&self.finding)])
            .and(self.change.as_ref().map(|change| change.tell(wording)).unwrap_or_default())
            .lines((!digest.is_empty()).then_some("The failure:"))
            .content(digest)
            .next(wording, &self.next)
    }
}
