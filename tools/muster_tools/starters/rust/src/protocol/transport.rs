//! Speaks the protocol of `muster spec adapter`. Written by `muster init`: do not edit.

use data_encoding::BASE64;
use serde::{de, Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{json, value::RawValue, Value};
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::io::AsFd;
use std::sync::{Arc, Mutex};
use std::{panic, process, thread};

/// Why a request has no result.
#[derive(Debug)]
pub enum Failure {
    /// The port declined on purpose. The code is from the spec, and the message is for people.
    Refused { code: String, message: String },
    /// The port went wrong. This never counts as a refusal.
    Error(String),
    /// What a stub returns until it is filled in.
    NotWritten(&'static str),
}

impl Failure {
    pub fn refused(code: &str) -> Self {
        Self::Refused { code: code.into(), message: code.into() }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Refused { code: "io-error".into(), message: error.to_string() }
    }
}

/// Bytes, which travel as base64.
#[derive(Clone, Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64.decode(String::deserialize(deserializer)?.as_bytes()).map(Self).map_err(de::Error::custom)
    }
}

pub struct Profile {
    pub name: &'static str,
    pub capabilities: &'static [&'static str],
    pub extensions: &'static [&'static str],
    pub handle: fn(&str, &str) -> Option<Result<Value, Failure>>,
}

#[derive(Clone, Copy)]
pub struct Port {
    pub name: &'static str,
    pub spec: &'static str,
    pub profiles: &'static [Profile],
}

/// `args` stays text until its `op` is known, so that one which no Rust type can hold, such as a lone surrogate, costs
/// only its own request.
#[derive(Deserialize)]
struct Request {
    id: u64,
    op: String,
    args: Box<RawValue>,
}

pub fn call<A, R>(stub: fn(A) -> Result<R, Failure>, args: &str) -> Result<Value, Failure>
where
    A: de::DeserializeOwned,
    R: Serialize,
{
    let args = serde_json::from_str(args).map_err(|error| Failure::Error(format!("unreadable arguments: {error}")))?;
    let result = json!(stub(args)?);
    Ok(if result.is_null() { json!({}) } else { result })
}

impl Port {
    /// Whether the port has this profile, capability or extension.
    pub fn declares(self, name: &str) -> bool {
        let has = |each: &Profile| each.capabilities.contains(&name) || each.extensions.contains(&name);
        self.profiles.iter().any(|each| each.name == name || has(each))
    }

    /// The reply to one request, without its id. `args` is JSON.
    pub fn reply(self, op: &str, args: &str) -> Value {
        let outcome = panic::catch_unwind(|| self.handle(op, args)).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
            Err(Failure::Error(format!("a panic: {}", text.unwrap_or("see standard error"))))
        });
        match outcome {
            Ok(result) => json!({ "result": result }),
            Err(Failure::Refused { code, message }) => json!({ "refused": code, "message": message }),
            Err(Failure::Error(text)) => json!({ "error": text }),
            Err(Failure::NotWritten(stub)) => json!({ "error": format!("not written yet: fill in {stub}") }),
        }
    }

    fn handle(self, op: &str, args: &str) -> Result<Value, Failure> {
        match op {
            "hello" => Ok(json!({
                "protocol": 1,
                "name": self.name,
                "spec": self.spec,
                "pid": process::id(),
                "profiles": self.profiles.iter().map(|each| each.name).collect::<Vec<_>>(),
                "capabilities": self.profiles.iter().flat_map(|each| each.capabilities).collect::<Vec<_>>(),
                "extensions": self.profiles.iter().flat_map(|each| each.extensions).collect::<Vec<_>>(),
            })),
            "settle" | "reset" => Ok(json!({})),
            _ => (self.profiles.iter().find_map(|each| (each.handle)(op, args)))
                .unwrap_or_else(|| Err(Failure::Error(format!("unknown op: {op}")))),
        }
    }

    /// Answers requests until the input ends. With `lock-overlap`, each request of the lock has a thread of its own.
    pub fn serve(self) -> io::Result<()> {
        // Standard output is for the protocol alone, so whatever the port prints goes to standard error.
        let output = Arc::new(Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?)));
        // SAFETY: both descriptors are open for the life of the process.
        if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
            return Err(io::Error::last_os_error());
        }
        for line in io::stdin().lock().lines() {
            let request: Request = serde_json::from_str(&line?)?;
            let overlaps = request.op.starts_with("lock.") && self.declares("lock-overlap");
            let output = Arc::clone(&output);
            let answer = move || {
                let mut reply = self.reply(&request.op, request.args.get());
                reply["id"] = json!(request.id);
                output.lock().expect("no writer panics").write_all(format!("{reply}\n").as_bytes())
            };
            if overlaps {
                thread::spawn(answer);
            } else {
                answer()?;
            }
        }
        Ok(())
    }
}
