//! `cairn bisect`.

use std::{ffi::OsString, io, os::unix::ffi::OsStringExt};

use cairn_core::internal::{self, Point, Site};
use clap::Args;

use super::point;
use crate::cli::{Result, Session, run::shell_line};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn bisect -- cargo test parser\n  cairn bisect --good @40 -- sh -c 'make || exit 125; make check'"
)]
pub struct Bisect {
    /// Where it passed [default: at its last kept run that did, or the oldest checkpoint]
    #[arg(long, value_name = "POINT", value_parser = point)]
    good: Option<Point>,
    /// Run it in the project and not in a copy, and return to the present afterwards
    #[arg(long)]
    in_place: bool,
    /// How often to try again before and after the step, to catch a flaky command [default: one or two runs]
    #[arg(long, value_name = "N")]
    repeat: Option<u16>,
    /// The program and its arguments. Status 0 passes, 125 skips a point, and any other fails
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Bisect {
    pub fn run(self, session: &mut Session) -> Result {
        if !session.is_quiet {
            session.driver()?.executor().set_output(io::stderr());
        }
        session.attempt(internal::Bisect {
            command: shell_line(&self.command),
            words: self.command.into_iter().map(OsString::into_vec).collect(),
            good: self.good,
            site: if self.in_place { Site::InPlace } else { Site::Copy },
            repeats: self.repeat.map(usize::from),
        })
    }
}
