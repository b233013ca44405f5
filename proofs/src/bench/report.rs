//! The table of results, printed row by row, and the chart.

use std::fmt::Write;

use super::Run;

#[derive(Clone, Copy)]
pub enum Amount {
    Seconds(f64),
    Megabytes(f64),
    Mebibytes(f64),
    Count(usize),
}

impl From<Run> for Amount {
    fn from(run: Run) -> Self {
        Self::Seconds(run.seconds)
    }
}

impl Amount {
    fn value(self) -> f64 {
        match self {
            Self::Seconds(value) | Self::Megabytes(value) | Self::Mebibytes(value) => value,
            Self::Count(count) => count as f64,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Seconds(seconds @ ..0.001) => format!("{:.0} µs", seconds * 1e6),
            Self::Seconds(seconds @ ..0.1) => format!("{:.1} ms", seconds * 1e3),
            Self::Seconds(seconds) => format!("{seconds:.2} s"),
            Self::Count(count) => count.to_string(),
            Self::Megabytes(size @ ..0.1) => format!("{:.0} KB", size * 1e3),
            Self::Megabytes(size @ ..10.0) => format!("{size:.2} MB"),
            Self::Megabytes(size) => format!("{size:.0} MB"),
            Self::Mebibytes(size) => format!("{size:.0} MiB"),
        }
    }
}

pub struct Report(());

impl Report {
    pub fn start() -> Self {
        println!("| Work | cairn | Beside | Ratio | Target | |\n|---|---|---|---|---|---|");
        Self(())
    }

    /// The ratio is cairn's figure over the peer's, so lower is better.
    pub fn ratio(
        &mut self,
        work: &str,
        ours: impl Into<Amount>,
        peer: &str,
        theirs: impl Into<Amount>,
        at_most: Option<f64>,
    ) {
        let (ours, theirs) = (ours.into(), theirs.into());
        let ratio = ours.value() / theirs.value();
        let (target, verdict) =
            at_most.map_or((String::new(), ""), |most| (format!("≤ {most:.2}"), verdict(ratio <= most)));
        println!(
            "| {work} | {} | {peer}: {} | {ratio:.3} | {target} | {verdict} |",
            ours.text(),
            theirs.text()
        );
    }

    pub fn figure(&mut self, work: &str, ours: Amount) {
        println!("| {work} | {} | | | | |", ours.text());
    }

    pub fn limit(&mut self, work: &str, ours: impl Into<Amount>, at_most: Amount) {
        let ours = ours.into();
        println!(
            "| {work} | {} | | | ≤ {} | {} |",
            ours.text(),
            at_most.text(),
            verdict(ours.value() <= at_most.value())
        );
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

/// Groups of bars, each group on its own scale.
pub fn chart(groups: &[(&str, Vec<(&str, Run)>)]) -> String {
    let (mut body, mut y) = (String::new(), 8);
    for (title, bars) in groups {
        y += 22;
        let _ = writeln!(body, r#"<text x="12" y="{y}" font-weight="bold">{title}</text>"#);
        let longest = bars.iter().map(|(_, run)| run.seconds).fold(0.0, f64::max);
        for (name, run) in bars {
            y += 20;
            let (width, colour) =
                (run.seconds / longest * 420.0, if *name == "cairn" { "#1f6fb2" } else { "#a9b1ba" });
            let _ = writeln!(
                body,
                r#"<text x="12" y="{y}">{name}</text><rect x="100" y="{}" width="{width:.0}" height="14" fill="{colour}"/>"#,
                y - 12
            );
            let _ = writeln!(
                body,
                r#"<text x="{:.0}" y="{y}">{}</text>"#,
                width + 106.0,
                Amount::from(*run).text()
            );
        }
        y += 8;
    }
    let frame = r#"xmlns="http://www.w3.org/2000/svg" width="600" font-family="sans-serif" font-size="13""#;
    format!(
        "<svg {frame} height=\"{}\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n",
        y + 8
    )
}
