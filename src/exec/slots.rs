//! Permission to use cores: our own limit, and make's jobserver when there is one.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::Result;
use jobserver::{Acquired, Client, FromEnvErrorKind, HelperThread};

use super::limits::Limits;
use crate::sys::env::Env;

/// How long a request for tokens waits before work goes ahead with those that have come.
pub const PATIENCE: Duration = Duration::from_millis(20);

pub enum Jobserver {
    Absent,
    Joined(Client),
    /// make announced one but kept its pipe, as it does for a recipe without `+`.
    Unreachable,
}

impl Jobserver {
    /// Call this before opening any file, or that file could be mistaken for make's pipe.
    pub fn inherited() -> Self {
        // SAFETY: as the comment above requires, the descriptors can only be those that the parent passed.
        match unsafe { Client::from_env_ext(true) }.client {
            Ok(client) => Self::Joined(client),
            Err(error) => match error.kind() {
                FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver => Self::Absent,
                _ => Self::Unreachable,
            },
        }
    }
}

/// make runs a recipe line that starts with `+` even under `-n`, and leaves it to the command to do nothing.
pub fn make_wants_a_dry_run(env: &Env) -> bool {
    let letters = env
        .get("MAKEFLAGS")
        .and_then(|flags| flags.split(' ').next())
        .unwrap_or_default();
    letters.contains('n') && letters.chars().all(|letter| letter.is_ascii_alphabetic())
}

struct Tokens {
    held: Vec<Acquired>,
    requested: usize,
    arrivals: Receiver<Acquired>,
    helper: HelperThread,
}

pub struct Slots {
    pub limits: Limits,
    tokens: Option<Tokens>,
}

impl Slots {
    pub fn new(mut limits: Limits, jobserver: Jobserver) -> Result<Self> {
        let tokens = match jobserver {
            Jobserver::Absent => None,
            Jobserver::Unreachable => {
                limits.jobs = 1;
                None
            }
            Jobserver::Joined(client) => {
                let (sender, arrivals) = channel();
                let helper = client
                    .into_helper_thread(move |token| drop(token.map(|token| sender.send(token))))?;
                Some(Tokens {
                    held: Vec::new(),
                    requested: 0,
                    arrivals,
                    helper,
                })
            }
        };
        Ok(Self { limits, tokens })
    }

    /// Tries to hold `wanted` slots in all, gives back any beyond that, and returns how many it holds.
    /// The first is ours by right, as it is for every job that make starts.
    pub fn hold(&mut self, wanted: usize) -> usize {
        let wanted = wanted.clamp(1, self.limits.jobs);
        let Some(tokens) = &mut self.tokens else {
            return wanted;
        };
        let mut patience = Duration::ZERO;
        while 1 + tokens.held.len() + tokens.requested < wanted {
            tokens.helper.request_token();
            tokens.requested += 1;
            patience = PATIENCE;
        }
        while tokens.requested > 0
            && let Ok(token) = tokens.arrivals.recv_timeout(patience)
        {
            tokens.held.push(token);
            tokens.requested -= 1;
        }
        tokens.held.truncate(wanted - 1);
        1 + tokens.held.len()
    }

    /// Whether a token may still arrive, to be used or given back by the next `hold`.
    pub fn expects_tokens(&self) -> bool {
        self.tokens
            .as_ref()
            .is_some_and(|tokens| tokens.requested > 0)
    }
}
