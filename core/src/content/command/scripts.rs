//! Whether a script for sed, awk or perl can do more than turn its input into its output.

use core::str::Chars;

use super::arguments::is_in;

/// Whether each command is one that is known to neither write a file (`w`) nor run anything (`e`).
pub fn is_harmless_sed(script: &str) -> bool {
    skip_sed(&mut script.chars()).is_some()
}

fn skip_sed(script: &mut Chars) -> Option<()> {
    while let Some(command) = script.next() {
        match command {
            '/' => skip_regex(script, '/')?,
            's' | 'y' => {
                let delimiter = script.next()?;
                skip_regex(script, delimiter)?;
                skip_text(script, delimiter)?;
                *script =
                    script.as_str().trim_start_matches(|c: char| "gpiImM0123456789".contains(c)).chars();
            }
            // The rest of the line is text to add.
            'a' | 'i' | 'c' => _ = skip_text(script, '\n'),
            '#' | 'r' => _ = script.find(|&c| c == '\n'),
            ':' | 'b' | 't' | 'T' => {
                *script =
                    script.as_str().trim_start_matches(' ').trim_start_matches(char::is_alphanumeric).chars();
            }
            _ if "0123456789$,~+!;{} \t\n=dDgGhHIlnNpPqQxz".contains(command) => {}
            _ => return None,
        }
    }
    Some(())
}

fn skip_text(script: &mut Chars, delimiter: char) -> Option<()> {
    loop {
        match script.next()? {
            '\\' => _ = script.next(),
            character if character == delimiter => return Some(()),
            _ => {}
        }
    }
}

/// As `skip_text`, but a delimiter between brackets does not count: `[^/]`.
fn skip_regex(script: &mut Chars, delimiter: char) -> Option<()> {
    loop {
        match script.next()? {
            '\\' => _ = script.next(),
            character if character == delimiter => return Some(()),
            '[' => _ = script.skip(1).find(|&c| c == ']')?,
            _ => {}
        }
    }
}

/// Whether there is no `system`, no pipe, no extension, and no `>` after a `print`.
pub fn is_harmless_awk(script: &str) -> bool {
    let may_redirect = script.find("print").is_some_and(|at| script[at..].replace(">=", "").contains('>'));
    !may_redirect && !script.contains("system") && !script.replace("||", "").contains(['|', '@'])
}

/// Whether it is only substitutions that evaluate no code, such as `s/a/b/g; s|c|d|`.
pub fn is_harmless_perl(script: &str) -> bool {
    let has_code = ["@{", "(?{", "(??{", "(*{", "${\\", "${ ", "`"].iter().any(|code| script.contains(code));
    let has_call = script.split(|c: char| !c.is_alphanumeric()).any(|word| is_in("system unlink qx", word));
    !has_code && !has_call && skip_substitutions(&mut script.chars()).is_some()
}

fn skip_substitutions(script: &mut Chars) -> Option<()> {
    while let Some(command) = script.find(|&c| c != ';' && !c.is_whitespace()) {
        let delimiter = script.next()?;
        if command != 's' || !"/|#!,~@%".contains(delimiter) {
            return None;
        }
        skip_text(script, delimiter)?;
        skip_text(script, delimiter)?;
        *script = script.as_str().trim_start_matches(['g', 'i', 'm', 's', 'x']).chars();
    }
    Some(())
}
