//! Credentials from a program, as `credential_process` has it.

use std::{
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::{CredentialProvider, aws::AwsCredential};
use serde::Deserialize;
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use super::Refusal;

/// Time for a person to touch a security key.
const PATIENCE: Duration = Duration::from_secs(60);
/// No request is signed with credentials that could run out before it arrives.
const MARGIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

type Outcome = Result<(Arc<AwsCredential>, Option<Timestamp>), String>;

#[derive(Debug)]
pub struct Helper {
    /// What to call it in a message. Its own path is no client's business.
    role: &'static str,
    words: Vec<String>,
    last: Mutex<Option<Outcome>>,
}

impl Helper {
    pub fn new(role: &'static str, words: Vec<String>) -> Self {
        Self { role, words, last: Mutex::default() }
    }

    async fn run(&self) -> Outcome {
        let (program, arguments) = self.words.split_first().ok_or("it is empty")?;
        let mut command = Command::new(program);
        // A server's own input and output carry the protocol.
        command.args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit());
        let output = timeout(PATIENCE, spawn_blocking(move || command.output())).await;
        let output =
            output.map_err(|_| "it did not end within a minute")?.map_err(|error| error.to_string())?;
        let output = output.map_err(|error| format!("it cannot be started: {error}"))?;
        if !output.status.success() {
            return Err(format!("it ended with {}", output.status));
        }
        // The parser's own message could quote a secret.
        let printed =
            serde_json::from_slice(&output.stdout).ok().filter(|printed: &Printed| printed.version == 1);
        let printed =
            printed.ok_or("it did not print JSON with Version 1, AccessKeyId and SecretAccessKey")?;
        if printed.expiration.is_some_and(|expiration| expiration < Timestamp::now()) {
            return Err("its credentials have expired".into());
        }
        let token = printed.session_token.filter(|token| !token.is_empty());
        let (key_id, secret_key) = (printed.access_key_id, printed.secret_access_key);
        Ok((Arc::new(AwsCredential { key_id, secret_key, token }), printed.expiration))
    }
}

#[async_trait]
impl CredentialProvider for Helper {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let runs_out = |outcome: &mut Outcome| matches!(outcome, Ok((_, Some(expiration))) if *expiration < Timestamp::now() + MARGIN);
        last.take_if(runs_out);
        let outcome = match &*last {
            Some(outcome) => outcome,
            None => last.insert(self.run().await),
        };
        outcome.clone().map(|(credential, _)| credential).map_err(|why| object_store::Error::Generic {
            store: "S3",
            source: Box::new(Refusal(format!(
                "{} gave no credentials: {why}; sign in again, or mend the profile",
                self.role
            ))),
        })
    }
}
