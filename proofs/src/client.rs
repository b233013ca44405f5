//! A real cairn in a home of its own, as a command and as an MCP server.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Home {
    program: PathBuf,
    directory: TempDir,
}

impl Home {
    pub fn new(program: impl AsRef<Path>) -> Result<Self> {
        let program = program
            .as_ref()
            .canonicalize()
            .with_context(|| format!("{} is not built", program.as_ref().display()))?;
        let home = Self { program, directory: tempfile::tempdir_in(env::temp_dir().canonicalize()?)? };
        fs::create_dir(home.work())?;
        Ok(home)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.path(".cas")
    }

    /// Where commands run, and the root that a server is granted.
    pub fn work(&self) -> PathBuf {
        self.path("work")
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.work().join(path);
        fs::create_dir_all(path.parent().context("a file has a directory")?)?;
        Ok(fs::write(path, content)?)
    }

    /// Any program, in the work directory. It gets none of the caller's variables but `PATH`, and neither git nor
    /// cairn will find a repository above the home.
    pub fn isolated(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        self.enter(&mut command);
        command
    }

    /// Cairn, which sees none of the caller's own configuration. It keeps other variables, such as a bucket's keys.
    pub fn command<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in env::vars() {
            if ["CAIRN_", "CLAUDE_", "GIT_", "HF_", "XDG_"].iter().any(|own| name.starts_with(own)) {
                command.env_remove(name);
            }
        }
        self.enter(command.args(arguments));
        command
    }

    fn enter(&self, command: &mut Command) {
        command
            .env("HOME", self.path(""))
            .env("TMPDIR", self.path(""))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", self.path(".."))
            .current_dir(self.work());
    }

    /// The words of `line` are its arguments.
    pub fn run(&self, line: &str) -> Result<String> {
        output_of(&mut self.command(line.split_whitespace()))
    }

    /// A line of shell, in which git never refreshes an index in passing.
    pub fn shell(&self, line: &str) -> Result<String> {
        output_of(self.isolated("sh").args(["-c", line]).env("GIT_OPTIONAL_LOCKS", "0"))
    }

    /// Runs a command that must fail, and returns all that it printed.
    pub fn refuse(&self, line: &str) -> Result<String> {
        let output = self.command(line.split_whitespace()).output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(matches!(output.status.code(), Some(1 | 2)), "`{line}` ended with {}: {text}", output.status);
        Ok(text)
    }

    pub fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{line} --json"))?)?)
    }

    /// Starts a hook, with `payload` on its standard input.
    pub fn start_hook(&self, line: &str, payload: impl AsRef<[u8]>) -> Result<Child> {
        let mut command = self.command(["hook"].into_iter().chain(line.split_whitespace()));
        let mut hook = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        hook.stdin.take().context("it was piped")?.write_all(payload.as_ref())?;
        Ok(hook)
    }

    /// Runs the hook of Claude Code in the work directory. It has nothing to say, unless of an undo.
    pub fn hook(&self, conversation: &str, event: Event) -> Result<()> {
        let told = self.told(conversation, event)?;
        ensure!(told.is_empty() || told.starts_with("cairn: since your last prompt"), "a hook said {told}");
        Ok(())
    }

    /// The same, and returns what the hook has the client tell its model.
    pub fn told(&self, conversation: &str, event: Event) -> Result<String> {
        let output = self
            .start_hook("claude", event.payload(conversation, &self.work()).to_string())?
            .wait_with_output()?;
        let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let told = text(&reply["hookSpecificOutput"]["additionalContext"]);
        let is_sound = output.status.success()
            && output.stderr.is_empty()
            && told.is_empty() == output.stdout.is_empty();
        ensure!(is_sound, "a hook gave {output:?}");
        Ok(told)
    }

    /// Runs a line of shell between the hooks of the conversation "one". It may fail. The work directory may go with it.
    pub fn run_as_agent(&self, line: &str) -> Result<()> {
        self.run_as_agent_after(line, || Ok(()))
    }

    /// The same, with something that happens while the client waits for permission.
    pub fn run_as_agent_after(&self, line: &str, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let hook = |event: Event, response: Value, took: Value| {
            let mut payload = event.payload("one", &self.work());
            (payload["tool_response"], payload["duration_ms"]) = (response, took);
            fs::write(self.path("payload"), payload.to_string())?;
            let mut hook = self.command(["hook", "claude"]);
            hook.current_dir(self.path("")).env("CLAUDE_PROJECT_DIR", self.work());
            output_of(hook.stdin(fs::File::open(self.path("payload"))?))
        };
        let question = hook(Event::Before(line), Value::Null, Value::Null)?;
        ensure!(question.is_empty(), "the hook asks about `{line}`: {question}");
        wait()?;
        let began = std::time::Instant::now();
        let output = self.isolated("sh").args(["-c", line]).output()?;
        let took = json!(began.elapsed().as_millis() as u64);
        let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        hook(Event::After(line), json!({ "stdout": out, "stderr": errors }), took).map(drop)
    }

    pub fn serve(&self, flags: &[&str]) -> Result<Client> {
        Client::start(self.command(["mcp", "--root", "."]).args(flags))
    }
}

const COPY: &str = "cp -R ../new/. .";

/// What Claude Code tells a hook.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Prompt(&'a str),
    /// The start of an edit of the file at this relative path.
    BeforeEdit(&'a str),
    /// Its end.
    Edit(&'a str),
    /// The end of a command whose target is the whole project, so that every change is plainly its own.
    Shell,
    /// The start of this command.
    Before(&'a str),
    /// Its end.
    After(&'a str),
    Stop,
    /// The same, with the agent's last words.
    Reply(&'a str),
    /// The start of a session, with its `source`.
    Start(&'a str),
}

impl Event<'_> {
    /// The start of [`Self::Shell`].
    pub const BEFORE_SHELL: Self = Self::Before(COPY);

    pub fn payload(self, conversation: &str, directory: &Path) -> Value {
        let bash = |event, command| json!({ "hook_event_name": event, "tool_name": "Bash", "tool_input": { "command": command } });
        let edit = |event, path| json!({ "hook_event_name": event, "tool_name": "Edit", "tool_input": { "file_path": directory.join(path) } });
        let mut payload = match self {
            Self::Prompt(prompt) => json!({ "hook_event_name": "UserPromptSubmit", "prompt": prompt }),
            Self::BeforeEdit(path) => edit("PreToolUse", path),
            Self::Edit(path) => edit("PostToolUse", path),
            Self::Shell => bash("PostToolUse", COPY),
            Self::Before(command) => bash("PreToolUse", command),
            Self::After(command) => bash("PostToolUse", command),
            Self::Stop => json!({ "hook_event_name": "Stop" }),
            Self::Reply(reply) => {
                json!({ "hook_event_name": "Stop", "last_assistant_message": reply, "model": "mock-1" })
            }
            Self::Start(source) => json!({ "hook_event_name": "SessionStart", "source": source }),
        };
        (payload["session_id"], payload["cwd"]) = (conversation.into(), json!(directory));
        payload
    }
}

pub fn assert_silent(hook: Child) -> Result<()> {
    let output = hook.wait_with_output()?;
    ensure!(
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
        "a hook gave {output:?}"
    );
    Ok(())
}

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} ended with {}: {out}{errors}", output.status);
    Ok(out.trim_end().into())
}

pub fn initialize(version: &str) -> Value {
    json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": { "name": "proofs", "version": "1" } })
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub fn tool_call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// A tool's structured result, or its error.
pub fn outcome(reply: &Value) -> Result<Value> {
    match &reply["result"] {
        Value::Null => bail!("{}", reply["error"]),
        result if result["isError"] == true => bail!("{}", text(&result["content"][0]["text"])),
        result => Ok(result["structuredContent"].clone()),
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub struct Client {
    pub process: Child,
    pub input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    sent: u64,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) =
            (process.stdin.take(), BufReader::new(process.stdout.take().context("it was piped")?));
        let mut client = Self { process, input, output, sent: 0 };
        client.send(&request(0, "initialize", initialize("2025-11-25")))?;
        client.receive()?;
        Ok(client)
    }

    pub fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self
            .input
            .as_mut()
            .context("the input is closed")?
            .write_all(format!("{message}\n").as_bytes())?)
    }

    pub fn receive(&mut self) -> Result<Value> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "the server closed its output");
        Ok(serde_json::from_str(&line)?)
    }

    /// Sends a call without waiting, and returns its id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> Result<u64> {
        self.sent += 1;
        self.send(&tool_call(self.sent, tool, arguments)).map(|()| self.sent)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        self.begin(tool, arguments)?;
        outcome(&self.receive()?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A running `cairn ui`.
pub struct PageServer {
    process: Child,
    /// As it was printed.
    pub url: String,
}

impl PageServer {
    pub fn start(mut command: Command) -> Result<Self> {
        let mut process = command.arg("--quiet").stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(process.stdout.take().context("it was piped")?).lines();
        Ok(Self { url: lines.next().context("the server ended")??, process })
    }

    /// Its host and port.
    pub fn site(&self) -> &str {
        self.url.split('/').nth(2).unwrap_or_default()
    }

    pub fn token(&self) -> &str {
        self.url.rsplit('=').next().unwrap_or_default()
    }

    /// The whole response. `headers` has the Host, and each of its lines ends.
    pub fn send(&self, line: &str, headers: &str, body: &str) -> Result<String> {
        let (mut stream, mut response) = (TcpStream::connect(self.site())?, String::new());
        let length = body.len();
        write!(
            stream,
            "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        )?;
        stream.read_to_string(&mut response)?;
        Ok(response)
    }

    pub fn signed(&self, token: &str) -> String {
        format!("Host: {}\r\nAuthorization: Bearer {token}\r\n", self.site())
    }

    /// The whole response to a call, in the `project` that the page has picked.
    pub fn post(
        &self,
        headers: &str,
        project: Option<&Path>,
        name: &str,
        arguments: &Value,
    ) -> Result<String> {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "cairn/project": project,
        });
        let body = request(1, "tools/call", json!({ "name": name, "arguments": arguments, "_meta": meta }));
        let headers = format!(
            "{headers}Content-Type: application/json\r\nMcp-Protocol-Version: 2026-07-28\r\n\
             Mcp-Method: tools/call\r\nMcp-Name: {name}\r\n"
        );
        self.send("POST /mcp", &headers, &body.to_string())
    }

    pub fn call(&self, name: &str, arguments: &Value) -> Result<Value> {
        let response = self.post(&self.signed(self.token()), None, name, arguments)?;
        let body = response.lines().find(|line| line.starts_with('{')).context("it has a body")?;
        let result = serde_json::from_str::<Value>(body)?["result"]["structuredContent"].take();
        Some(result).filter(Value::is_object).with_context(|| format!("{name}: {body}"))
    }
}

impl Drop for PageServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Every file below `directory`, in ascending order.
pub fn files_below(directory: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut unlisted) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = unlisted.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() { &mut unlisted } else { &mut files }.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// Fails with the differences, unless two real directories are the same.
pub fn assert_same(a: &Path, b: &Path) -> Result<()> {
    output_of(Command::new("diff").args(["-r", "--no-dereference"]).args([a, b])).map(drop)
}
