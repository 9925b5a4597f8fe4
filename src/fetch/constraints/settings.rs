//! Where pip and uv are told of constraints: their variables and their configuration files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::file::{self, Line};
use crate::detect::Interpreter;
use crate::sys::env::Env;

#[derive(Clone, Copy)]
pub enum Purpose {
    Running,
    Building,
}

/// The lines of all that pip and uv have been given for one purpose.
pub fn lines(
    purpose: Purpose,
    env: &Env,
    project_dir: &Path,
    interpreter: &Interpreter,
) -> Vec<Line> {
    let (key, ending) = match purpose {
        Purpose::Running => ("constraint", "CONSTRAINT"),
        Purpose::Building => ("build-constraint", "BUILD_CONSTRAINT"),
    };
    let of_pip = env.get(&format!("PIP_{ending}")).map(str::to_owned);
    let of_pip = of_pip.or_else(|| pip_setting(key, env, interpreter));
    let of_uv = env.get(&format!("UV_{ending}"));
    let files = [of_pip.as_deref(), of_uv].into_iter().flatten();
    let files = files.flat_map(str::split_whitespace);

    let mut lines = Vec::from_iter(files.flat_map(|location| file::read(location, env)));
    for table in uv_settings(env, project_dir) {
        let list = table.get(&format!("{key}-dependencies"));
        let items = list.and_then(toml::Value::as_array).into_iter().flatten();
        lines.extend(items.filter_map(|it| Some(Line::new(it.as_str()?, env))));
    }
    lines
}

/// What the configuration files give `pip install` for `key`.
fn pip_setting(key: &str, env: &Env, interpreter: &Interpreter) -> Option<String> {
    let mut values = HashMap::new();
    for path in pip_files(env, interpreter) {
        values.extend(parse_ini(
            &std::fs::read_to_string(path).unwrap_or_default(),
        ));
    }
    let mut in_section = |section: &str| values.remove(&(section.to_owned(), key.to_owned()));
    let of_install = in_section("install").filter(|it| !it.is_empty());
    of_install.or_else(|| in_section("global"))
}

/// pip's configuration files, each before those that override it.
fn pip_files(env: &Env, interpreter: &Interpreter) -> Vec<PathBuf> {
    let named = env.path("PIP_CONFIG_FILE");
    if named.as_deref() == Some(Path::new("/dev/null")) {
        return Vec::new();
    }
    let mut files = Vec::from_iter(system_dirs(env).iter().map(|dir| dir.join("pip/pip.conf")));
    files.push("/etc/pip.conf".into());
    files.push("/Library/Application Support/pip/pip.conf".into());
    if !named.as_deref().is_some_and(Path::exists) {
        files.extend(env.home().map(|home| home.join(".pip/pip.conf")));
        files.extend(user_dir(env).map(|dir| dir.join("pip/pip.conf")));
        files.extend(
            env.home()
                .map(|home| home.join("Library/Application Support/pip/pip.conf")),
        );
    }
    files.push(interpreter.prefix.join("pip.conf"));
    files.extend(named);
    files
}

/// The values of an INI file by section and key, with keys in pip's normal form.
fn parse_ini(text: &str) -> HashMap<(String, String), String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_setting = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']);
    let mut lines = text.lines().filter(is_setting).peekable();
    let mut values = HashMap::new();
    let mut section = "";
    while let Some(line) = lines.next() {
        if let Some(name) = line.trim().strip_prefix('[') {
            section = name.trim_end_matches(']');
        } else if let Some((key, first)) = line.split_once(['=', ':']) {
            let mut value = first.to_owned();
            while let Some(more) = lines.next_if(|next| indent(next) > indent(line)) {
                value += more;
            }
            let key = key
                .trim()
                .trim_start_matches('-')
                .to_lowercase()
                .replace('_', "-");
            values.insert((section.to_owned(), key), value.trim().to_owned());
        }
    }
    values
}

/// The tables of uv's configuration files: the nearest project's, the user's and the system's.
fn uv_settings(env: &Env, project_dir: &Path) -> Vec<toml::Table> {
    let read = |path: PathBuf| {
        std::fs::read_to_string(path)
            .ok()?
            .parse::<toml::Table>()
            .ok()
    };
    if let Some(path) = env.path("UV_CONFIG_FILE") {
        return Vec::from_iter(read(path));
    }
    if env
        .get("UV_NO_CONFIG")
        .is_some_and(|it| !["0", "false", "no", "off"].contains(&it))
    {
        return Vec::new();
    }
    let of_project = project_dir.ancestors().find_map(|dir| {
        let in_pyproject = || {
            read(dir.join("pyproject.toml"))?
                .get("tool")?
                .get("uv")?
                .as_table()
                .cloned()
        };
        read(dir.join("uv.toml")).or_else(in_pyproject)
    });
    let of_user = user_dir(env).and_then(|dir| read(dir.join("uv/uv.toml")));
    let mut system = system_dirs(env).into_iter().chain(["/etc".into()]);
    let of_system = system.find_map(|dir| read(dir.join("uv/uv.toml")));
    [of_project, of_user, of_system]
        .into_iter()
        .flatten()
        .collect()
}

fn user_dir(env: &Env) -> Option<PathBuf> {
    env.path("XDG_CONFIG_HOME")
        .or_else(|| Some(env.home()?.join(".config")))
}

fn system_dirs(env: &Env) -> Vec<PathBuf> {
    let dirs = env.paths("XDG_CONFIG_DIRS");
    if dirs.is_empty() {
        vec!["/etc/xdg".into()]
    } else {
        dirs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_go_on_over_indented_lines() {
        let text =
            "[global]\nBuild_Constraint =\n  a.txt\n  ; no\n  b.txt\n[install]\nconstraint: c.txt";
        let values = parse_ini(text);
        let value = |section: &str, key: &str| &values[&(section.to_owned(), key.to_owned())];
        assert_eq!(value("global", "build-constraint"), "a.txt  b.txt");
        assert_eq!(value("install", "constraint"), "c.txt");
    }
}
