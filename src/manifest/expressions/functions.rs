//! The functions that ask about the machine: `run`, `read`, `exists`, `has_library` and `has_program`.
//!
//! Like a `LazyTable`, a Jinja function cannot borrow the means to answer. So a call that has no
//! answer yet notes itself and stops the code. The evaluator answers it, and runs the code again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use minijinja::value::{Kwargs, Object, ObjectRepr, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value};

use super::convert::version_number;
use super::evaluator::Evaluator;
use super::lookups::Need;
use crate::manifest::inputs::{Invocation, OutputIsAbout};
use crate::manifest::path_resolver::PathResolver;
use crate::spec::library_request::LibraryRequest;
use crate::sys::error::usage;
use crate::sys::paths::normalize;

pub const RUN: &str = "run";
pub const READ: &str = "read";
pub const EXISTS: &str = "exists";
const HAS_LIBRARY: &str = "has_library";
const HAS_PROGRAM: &str = "has_program";
pub const NAMES: [&str; 5] = [RUN, READ, EXISTS, HAS_LIBRARY, HAS_PROGRAM];

/// One call of a function, with its arguments.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Run(RunCall),
    Read(String),
    Exists(String),
    HasLibrary(String),
    HasProgram(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunCall {
    pub program: String,
    pub args: Vec<String>,
    about: OutputIsAbout,
}

/// The answers so far, and the call that is waiting for one.
#[derive(Debug, Default)]
pub struct Calls {
    answers: Mutex<BTreeMap<Call, Value>>,
    unanswered: Mutex<Option<Call>>,
}

/// One of [`NAMES`], as a Jinja value.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    calls: Arc<Calls>,
}

impl Calls {
    pub fn function(self: &Arc<Self>, name: &'static str) -> Value {
        let calls = self.clone();
        Value::from_object(Function { name, calls })
    }

    /// The call that stopped the last run of some code, if one did.
    pub fn take_unanswered(&self) -> Option<Call> {
        self.unanswered.lock().ok()?.take()
    }

    pub fn insert(&self, call: Call, answer: Value) {
        if let Ok(mut answers) = self.answers.lock() {
            answers.insert(call, answer);
        }
    }

    fn answer_or_note(&self, call: Call) -> Option<Value> {
        let answer = self.answers.lock().ok()?.get(&call).cloned();
        if answer.is_none() {
            *self.unanswered.lock().ok()? = Some(call);
        }
        answer
    }
}

impl Object for Function {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, args: &[Value]) -> Result<Value, Error> {
        let answer = self.calls.answer_or_note(Call::parse(self.name, args)?);
        answer.ok_or_else(|| invalid("this call has no answer yet".to_owned()))
    }
}

impl Call {
    fn parse(function: &str, args: &[Value]) -> Result<Self, Error> {
        let (positional, keywords): (&[Value], Kwargs) = from_args(args)?;
        let words = words_of(positional, function)?;
        let call = match (function, &words[..]) {
            (RUN, [program, args @ ..]) if !program.is_empty() => Self::Run(RunCall {
                program: program.clone(),
                args: args.to_vec(),
                about: match keywords.get("any_platform")? {
                    Some(true) => OutputIsAbout::AnyPlatform,
                    Some(false) | None => OutputIsAbout::WheelsPlatform,
                },
            }),
            (RUN, _) => return Err(invalid("`run` needs the name of a program".to_owned())),
            (READ, [path]) => Self::Read(path.clone()),
            (EXISTS, [path]) => Self::Exists(path.clone()),
            (HAS_LIBRARY, [name]) => Self::HasLibrary(name.clone()),
            (HAS_PROGRAM, [name]) => Self::HasProgram(name.clone()),
            _ => return Err(invalid(format!("`{function}` takes one string"))),
        };
        keywords.assert_all_used()?;
        Ok(call)
    }
}

/// The arguments of `function` as text. A list gives each of its items.
fn words_of(args: &[Value], function: &str) -> Result<Vec<String>, Error> {
    let mut items = Vec::new();
    for arg in args {
        match arg.kind() {
            ValueKind::Seq | ValueKind::Iterable => items.extend(arg.try_iter()?),
            _ => items.push(arg.clone()),
        }
    }
    let word = |item: &Value| match item.kind() {
        ValueKind::String | ValueKind::Number => Ok(item.to_string()),
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        _ => Err(invalid(format!(
            "`{function}` takes strings, and `{item}` is not one"
        ))),
    };
    items.iter().map(word).collect()
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

impl Evaluator<'_> {
    pub(super) fn answer(&self, call: &Call) -> Result<Value> {
        Ok(match call {
            Call::Run(run) => {
                self.note_need(Need::Output(run.clone()));
                self.output_of(run)?.into()
            }
            Call::Read(written) => {
                self.refuse_build_dir(written)?;
                let paths = PathResolver::new(self.manifest.root(), self.files);
                let (_, text) = paths.read(&written.as_str().into())?;
                text.into()
            }
            // An optional variable that is not set must not stand for the project's directory.
            Call::Exists(name) | Call::HasLibrary(name) | Call::HasProgram(name)
                if name.is_empty() =>
            {
                false.into()
            }
            Call::Exists(written) => {
                self.refuse_build_dir(written)?;
                let path = normalize(&self.manifest.root().join(written));
                self.files.kind(&path).is_some().into()
            }
            Call::HasLibrary(name) => self.has_library(name)?.into(),
            Call::HasProgram(name) => self.why_no_program(name)?.is_none().into(),
        })
    }

    /// Only pkg-config and the search for NVIDIA's libraries heed versions, so those of any other
    /// library are compared here.
    fn has_library(&self, entry: &str) -> Result<bool> {
        let tools = self.tools()?;
        if tools.why_missing(entry)?.is_none() {
            return Ok(true);
        }
        let request = LibraryRequest::of_any(entry);
        if request.versions.is_empty()
            || LibraryRequest::split(entry).is_some()
            || tools.why_missing(request.name)?.is_some()
        {
            return Ok(false);
        }
        let version = tools.describe_early(request.name, false)?.version;
        let numbers =
            (0..3).map_while(|index| version_number(version.as_deref()?, index)?.try_into().ok());
        request.is_met_by(&Vec::from_iter(numbers))
    }

    /// What a program prints, without the last line ending.
    pub(super) fn output_of(&self, run: &RunCall) -> Result<String> {
        for word in run.args.iter().chain([&run.program]) {
            self.refuse_build_dir(word)?;
        }
        let program = self.program_from_project(&run.program);
        let mut invocation = match self.tools {
            Some(tools) if self.is_for_any_platform => {
                tools.program(&program, OutputIsAbout::AnyPlatform)?
            }
            Some(tools) => tools.program(&program, run.about)?,
            // An sdist is made for no Python or platform, so PATH alone decides.
            None => Invocation {
                program: program.into(),
                ..Invocation::default()
            },
        };
        invocation.args.extend_from_slice(&run.args);

        let output = self.files.output_of(&invocation)?;
        let line = output.strip_suffix("\r\n").or(output.strip_suffix('\n'));
        Ok(line.unwrap_or(&output).to_owned())
    }

    /// Why this machine cannot run the program `name`, or `None` if it can.
    pub(super) fn why_no_program(&self, name: &str) -> Result<Option<String>> {
        self.tools()?
            .why_no_program(&self.program_from_project(name))
    }

    /// A bare name as it is, and a path from the project's directory.
    fn program_from_project(&self, written: &str) -> String {
        if !written.contains('/') {
            return written.to_owned();
        }
        let path = normalize(&self.manifest.root().join(written));
        path.to_string_lossy().into_owned()
    }

    /// The manifest is read before any step runs, so the build directory holds the last build's files.
    fn refuse_build_dir(&self, word: &str) -> Result<()> {
        let Some(build) = self.dirs.get("build").and_then(Value::as_str) else {
            return Ok(());
        };
        let path = normalize(&self.manifest.root().join(word));
        if word.contains(build) || path.starts_with(Path::new(build)) {
            return Err(usage(
                format!("`{word}` is in the build directory, and nothing has been built yet"),
                "what reads or writes there has to be a [[tool.xbuild.command]]",
            ));
        }
        Ok(())
    }
}
