//! Any program that a manifest names, such as `pg_config`.

use std::path::Path;

use anyhow::Result;

use super::prefix::file_name;
use super::search_path::is_executable;
use super::{Detector, Program, Python, Tool, is_foreign, not_found};

impl Detector {
    /// The program that this machine runs for `name`, which is a bare name or an absolute path. A
    /// generator is the one that the build uses.
    pub fn named_program(&self, name: &str, python: &Python) -> Result<Tool> {
        if let Some(generator) = Program::ALL.into_iter().find(|it| it.name() == name) {
            return Ok(Tool::clone(&*self.program(generator, python)?));
        }

        let interpreter = &python.interpreter;
        let (path, remedy) = if name.contains('/') {
            let path = Some(name.into()).filter(|_| is_executable(Path::new(name)));
            (path, "correct the path, or make the file executable")
        } else {
            let beside_python = interpreter.executable.with_file_name(name);
            let beside_python = Some(beside_python).filter(|path| is_executable(path));
            let remedy = "install it, or put its directory on PATH";
            (self.locate(name).or(beside_python), remedy)
        };
        let path = path.ok_or_else(|| not_found(format!("the program `{name}`"), remedy))?;

        let mut tool = Tool::at(path);
        if tool.path == interpreter.executable {
            tool.env.clone_from(&interpreter.env);
        }
        Ok(tool)
    }

    /// Like `named_program`, for one whose output describes the platform. In a cross build this
    /// machine's own would name the wrong headers and libraries, so it is refused.
    pub fn platform_program(&self, name: &str, python: &Python) -> Result<Tool> {
        let prefix = format!("{}-", self.platform.multiarch());
        let path = Path::new(name);
        if !is_foreign(self.platform) || file_name(path).starts_with(&prefix) {
            return self.named_program(name, python);
        }

        let is_on_path = |dir: &Path| self.env.paths("PATH").iter().any(|it| it == dir);
        let is_this_machines = !name.contains('/')
            || path == python.interpreter.executable
            || path.parent().is_some_and(is_on_path);
        if !is_this_machines {
            return self.named_program(name, python);
        }

        let prefixed = format!("{prefix}{}", file_name(path));
        self.locate(&prefixed).map(Tool::at).ok_or_else(|| {
            not_found(
                self.qualified(&format!("the program `{name}`")),
                format!(
                    "this machine's would describe this machine: put the platform's own on PATH as \
                     {prefixed}, or pass `any_platform=true` to `run` if the output suits them all"
                ),
            )
        })
    }
}
