//! Joins the modules of the page into one script. A browser takes longer to ask for thirty files than to run them.

use std::{collections::BTreeSet, env, fs, io, path::Path};

use regex_lite::{Captures, Regex};

/// The only forms that the page uses. With any other, a browser refuses the whole script.
const IMPORT: &str = r#"(?m)^import (\{[\w\s,]+\}) from "\./(\w+)\.js";"#;
const EXPORT: &str = r"(?m)^export ((?:async function|function|const|class) (\w+))";

struct Script {
    import: Regex,
    export: Regex,
    modules: BTreeSet<String>,
    text: String,
}

impl Script {
    /// Adds a module after those that it imports. It keeps its names to itself, and `$name` gets its exports.
    fn add(&mut self, name: &str) -> io::Result<()> {
        if !self.modules.insert(name.into()) {
            return Ok(());
        }
        let source = fs::read_to_string(format!("page/{name}.js"))?;
        for import in Vec::from_iter(self.import.captures_iter(&source)) {
            self.add(&import[2])?;
        }
        let exports =
            Vec::from_iter(self.export.captures_iter(&source).map(|it| it[2].to_owned())).join(", ");
        let body =
            self.import.replace_all(&source, |it: &Captures| format!("const {} = ${};", &it[1], &it[2]));
        let body = self.export.replace_all(&body, "$1");
        self.text += &format!("let ${name};\n{{\n{body}${name} = {{ {exports} }};\n}}\n");
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=page");
    let (import, export) = (Regex::new(IMPORT)?, Regex::new(EXPORT)?);
    let mut script = Script { import, export, modules: BTreeSet::new(), text: String::new() };
    script.add("main")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("page.js"), script.text)?)
}
