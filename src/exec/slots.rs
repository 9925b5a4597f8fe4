//! Permission to use cores: our own limit, and make's jobserver when there is one.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use jobserver::{Acquired, Client, FromEnvErrorKind, HelperThread};

use super::limits::Limits;
use crate::sys::env::Env;
use crate::sys::signals::Cleanup;

/// How long a request for tokens waits before work goes ahead with those that have come.
pub const TOKEN_WAIT: Duration = Duration::from_millis(20);

/// The jobserver of a make that started xbuild.
pub enum Jobserver {
    Absent,
    Joined(Client),
    /// make announced a jobserver but kept its pipe, as it does for a recipe without `+`.
    Unreachable,
}

impl Jobserver {
    /// The jobserver that the environment announces. Call this before opening any file, or that
    /// file could be mistaken for make's pipe.
    pub fn inherited() -> Self {
        // SAFETY: no file has been opened yet, so the descriptors can only be the parent's.
        match unsafe { Client::from_env_ext(true) }.client {
            Ok(client) => Self::Joined(client),
            Err(error) => match error.kind() {
                FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver => Self::Absent,
                _ => Self::Unreachable,
            },
        }
    }
}

/// Whether make was given `-n`. It still runs a recipe line that starts with `+`, and leaves it to
/// the command to do nothing.
pub fn make_wants_a_dry_run(env: &Env) -> bool {
    let letters = env
        .get("MAKEFLAGS")
        .and_then(|flags| flags.split(' ').next())
        .unwrap_or_default();
    letters.contains('n') && letters.chars().all(|letter| letter.is_ascii_alphabetic())
}

/// Our tokens from make. Each allows one more thread, and goes back to make when it is dropped.
struct JobserverTokens {
    held: Vec<Acquired>,
    /// How many have been asked for and have not arrived.
    requested: usize,
    arrivals: Receiver<Acquired>,
    /// Waits for tokens, so that the scheduler does not have to.
    helper: HelperThread,
}

impl JobserverTokens {
    fn new(client: Client) -> Result<Self> {
        let (sender, arrivals) = channel();
        let helper = client.into_helper_thread(move |token| {
            if let Ok(token) = token {
                // If nothing listens any more, the token is dropped and so given back.
                let _ = sender.send(token);
            }
        })?;
        Ok(Self {
            held: Vec::new(),
            requested: 0,
            arrivals,
            helper,
        })
    }

    /// Tries to hold `wanted` tokens, gives back any beyond that, and returns how many it holds.
    fn hold(&mut self, wanted: usize) -> usize {
        let mut wait = Duration::ZERO;
        while self.held.len() + self.requested < wanted {
            self.helper.request_token();
            self.requested += 1;
            wait = TOKEN_WAIT;
        }
        while self.requested > 0
            && let Ok(token) = self.arrivals.recv_timeout(wait)
        {
            self.held.push(token);
            self.requested -= 1;
        }
        self.held.truncate(wanted);
        self.held.len()
    }
}

/// Tokens that go back to make even if a signal ends xbuild. make would otherwise run its other
/// jobs with fewer, and report the loss at its end.
struct SharedTokens {
    /// `None` once they have gone back.
    tokens: Arc<Mutex<Option<JobserverTokens>>>,
    _giving_back: Cleanup,
}

impl SharedTokens {
    fn new(client: Client) -> Result<Self> {
        let tokens = Arc::new(Mutex::new(Some(JobserverTokens::new(client)?)));
        let shared = tokens.clone();
        let give_back = move || *shared.lock().unwrap_or_else(PoisonError::into_inner) = None;
        Ok(Self {
            tokens,
            _giving_back: Cleanup::new(give_back)?,
        })
    }

    fn lock(&self) -> MutexGuard<'_, Option<JobserverTokens>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Hands out slots, each of which allows one busy thread.
pub struct Slots {
    pub limits: Limits,
    /// `None` without a jobserver, when only `limits` counts.
    tokens: Option<SharedTokens>,
}

impl Slots {
    pub fn new(mut limits: Limits, jobserver: Jobserver) -> Result<Self> {
        let tokens = match jobserver {
            Jobserver::Absent => None,
            Jobserver::Unreachable => {
                limits.jobs = 1;
                None
            }
            Jobserver::Joined(client) => Some(SharedTokens::new(client)?),
        };
        Ok(Self { limits, tokens })
    }

    /// Tries to hold `wanted` slots in all, gives back any beyond that, and returns how many it
    /// holds. The first needs no token, as for every job that make starts.
    pub fn hold(&mut self, wanted: usize) -> usize {
        let wanted = wanted.clamp(1, self.limits.jobs);
        match &self.tokens {
            Some(tokens) => 1 + tokens.lock().as_mut().map_or(0, |it| it.hold(wanted - 1)),
            None => wanted,
        }
    }

    /// Whether a token may still arrive, to be used or given back by the next `hold`.
    pub fn expects_tokens(&self) -> bool {
        self.tokens
            .as_ref()
            .is_some_and(|tokens| tokens.lock().as_ref().is_some_and(|it| it.requested > 0))
    }
}
