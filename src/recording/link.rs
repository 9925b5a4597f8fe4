//! Records what a binary is linked from, and with.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::SystemTime;

use anyhow::Result;
use object::read::archive::ArchiveFile;
use serde::{Deserialize, Serialize};

use super::command::{CompilerCommand, Flag};
use super::{Contents, NEEDS_CODE_FILE, Recorder, Recording};
use crate::detect::file_name;
use crate::package::is_library_name;
use crate::sys::digest::Digest;

/// The linker's options whose value may be the next word, without their dashes.
const WITH_VALUE: &str = "z R L T e h u l rpath rpath-link soname version-script dynamic-list script \
    exclude-libs wrap undefined defsym Map install_name exported_symbols_list framework";
/// How linkers say that a symbol is missing.
const SYMBOL_IS_MISSING: [&str; 3] = ["ndefined", "not defined", "isn't defined"];

#[derive(Default, Serialize, Deserialize)]
pub struct Link {
    pub output: PathBuf,
    /// Of the binary as the linker wrote it. Stripping and installing change that.
    pub digest: Option<Digest>,
    pub contents: Option<Contents>,
    pub modified: Option<SystemTime>,
    /// With the members of the archives that the build made or the project holds.
    pub objects: Vec<Object>,
    pub libraries: Vec<Library>,
    /// The compiler's flags, without those that name inputs or are for the linker.
    pub flags: Vec<Flag>,
    /// The linker's options without their dashes, each with its value after `=`.
    pub linker_options: Vec<String>,
    pub has_cxx_driver: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub name: String,
    pub digest: Digest,
    /// The id of its compile. `None` for one that is prebuilt, or was compiled past the recorder.
    pub compile: Option<Digest>,
    /// It is in an archive, and is linked only if something refers to it.
    pub is_optional: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// As `-l` would name it.
    pub name: String,
    /// The name of the real file, and its size. `None` if only the linker knows where it is.
    pub file: Option<(String, u64)>,
    /// Of that file, if it is the project's own.
    pub digest: Option<Digest>,
    /// It is an archive, all of which is linked.
    pub is_whole: bool,
}

/// Goes through a link's arguments in order, as the linker does.
struct LinkReader<'a> {
    recorder: &'a Recorder<'a>,
    command: &'a CompilerCommand,
    link: Link,
    search_dirs: Vec<PathBuf>,
    takes_whole_archives: bool,
    takes_only_archives: bool,
    /// An option of the linker that waits for its value.
    pending: Option<String>,
}

impl Recording {
    /// The members of the static library at `path`.
    pub fn objects_in(&self, path: &Path) -> Result<Vec<Object>> {
        let bytes = fs_err::read(path)?;
        let mut objects = Vec::new();
        for member in ArchiveFile::parse(&*bytes)?.members() {
            let member = member?;
            let name = PathBuf::from(&*String::from_utf8_lossy(member.name()));
            let digest = if member.is_thin() {
                Digest::of_file(&path.parent().unwrap_or(path).join(&name))?
            } else {
                Digest::of(member.data(&*bytes)?)
            };
            objects.push(Object {
                is_optional: true,
                ..self.object(&name, digest)
            });
        }
        Ok(objects)
    }

    fn object(&self, path: &Path, digest: Digest) -> Object {
        Object {
            name: file_name(path).to_owned(),
            digest,
            compile: self.compile_of(digest),
            is_optional: false,
        }
    }
}

impl Recorder<'_> {
    /// Runs a command that may be a link, and records it if it is one.
    pub(super) fn link(&self, command: &CompilerCommand, words: &[String]) -> Result<Output> {
        let ran = self.run_plainly(words)?;
        let Some(output) = command.output() else {
            return Ok(ran);
        };
        let output = self.env.absolute(output);
        if ran.status.success() && output.is_file() {
            self.recording.add_link(&Link {
                digest: Some(Digest::of_file(&output)?),
                contents: Contents::of(&output),
                modified: modified(&output),
                output,
                ..self.read_link(command)?
            })?;
            return Ok(ran);
        }

        let printed = String::from_utf8_lossy(&ran.stderr);
        if SYMBOL_IS_MISSING.iter().any(|it| printed.contains(it)) && self.links_stubs(command)? {
            fs_err::write(self.recording.dir.join(NEEDS_CODE_FILE), "")?;
        }
        Ok(ran)
    }

    /// Whether a stub is among the link's objects, or in a library that the build has linked.
    fn links_stubs(&self, command: &CompilerCommand) -> Result<bool> {
        let link = self.read_link(command)?;
        let is_used = |earlier: &Link| {
            let mut files = link.libraries.iter().flat_map(|it| &it.file);
            files.any(|(name, _)| name == file_name(&earlier.output))
        };
        let libraries = Vec::from_iter(self.recording.links()?.into_iter().filter(is_used));
        let objects = libraries.iter().chain([&link]).flat_map(|it| &it.objects);
        self.recording.has_stub(objects)
    }

    fn read_link(&self, command: &CompilerCommand) -> Result<Link> {
        let flags = command.flags();
        let named_dirs = flags.iter().filter(|it| it.name == "-L");
        let mut reader = LinkReader {
            recorder: self,
            command,
            link: Link {
                has_cxx_driver: command.is_cxx_driver() || command.is_nvcc(),
                ..Link::default()
            },
            search_dirs: (named_dirs.map(|it| self.env.absolute(it.value())))
                .chain(self.settings.system_library_dirs.iter().cloned())
                .collect(),
            takes_whole_archives: false,
            takes_only_archives: false,
            pending: None,
        };
        for flag in flags {
            reader.take(flag)?;
        }
        Ok(reader.link)
    }
}

impl LinkReader<'_> {
    fn take(&mut self, flag: Flag) -> Result<()> {
        let value = flag.value();
        match flag.name.as_str() {
            "" if self.pending.is_some() => self.take_for_linker(value)?,
            "" if self.command.sources().contains(&value) => self.add_source(value)?,
            "" => self.add_file(&self.recorder.env.absolute(value))?,
            "-l" => self.add_named_library(value)?,
            "-Wl," | "-Xlinker" => {
                for word in value.split(',') {
                    self.take_for_linker(word)?;
                }
            }
            "-z" | "-u" | "-e" | "-T" => self.add_option(&flag.name[1..], value)?,
            _ => self.link.flags.push(flag),
        }
        Ok(())
    }

    fn take_for_linker(&mut self, word: &str) -> Result<()> {
        if let Some(option) = self.pending.take() {
            return self.add_option(&option, word);
        }
        let option = word.trim_start_matches('-');
        match option {
            "" => {}
            _ if option == word => self.add_file(&self.recorder.env.absolute(word))?,
            "whole-archive" => self.takes_whole_archives = true,
            "no-whole-archive" => self.takes_whole_archives = false,
            "Bstatic" => self.takes_only_archives = true,
            "Bdynamic" => self.takes_only_archives = false,
            // xbuild brackets `--whole-archive` and its like with these.
            "pop-state" => {
                self.takes_whole_archives = false;
                self.takes_only_archives = false;
            }
            _ if WITH_VALUE.split_whitespace().any(|it| it == option) => {
                self.pending = Some(option.to_owned());
            }
            _ => match option.split_once('=') {
                Some((name, value)) => self.add_option(name, value)?,
                None => self.link.linker_options.push(option.to_owned()),
            },
        }
        Ok(())
    }

    /// A version script and its like count by their content.
    fn add_option(&mut self, name: &str, value: &str) -> Result<()> {
        let path = self.recorder.env.absolute(value);
        let value = match name {
            "l" => return self.add_named_library(value),
            "soname" | "h" => value.to_owned(),
            _ if path.is_file() => {
                let digest = Digest::of_file(&path)?.to_string();
                format!("{} (SHA-256 {digest:.8})", file_name(&path))
            }
            _ => self.recorder.settings.roots.portable_text(value),
        };
        self.link.linker_options.push(format!("{name}={value}"));
        Ok(())
    }

    /// The command compiles `source` on the way.
    fn add_source(&mut self, source: &str) -> Result<()> {
        let compile = self.recorder.examine(source, self.command)?;
        let id = self.recorder.recording.add_compile(&compile)?;
        self.link.objects.push(Object {
            name: compile.source.file_name().to_owned(),
            digest: id,
            compile: Some(id),
            is_optional: false,
        });
        Ok(())
    }

    fn add_named_library(&mut self, name: &str) -> Result<()> {
        let suffixes = if self.takes_only_archives {
            &["a"][..]
        } else {
            &["so", "dylib", "a"]
        };
        let file_names = match name.strip_prefix(':') {
            Some(exact) => vec![exact.to_owned()],
            None => Vec::from_iter(suffixes.iter().map(|it| format!("lib{name}.{it}"))),
        };
        let dirs = self.search_dirs.iter();
        let mut paths = dirs.flat_map(|dir| file_names.iter().map(|it| dir.join(it)));
        if let Some(path) = paths.find(|it| it.is_file()) {
            return self.add_file(&path);
        }
        self.link.libraries.push(Library {
            name: library_name(&file_names[0]),
            file: None,
            digest: None,
            is_whole: false,
        });
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        // The command may be one that failed.
        let Ok(real) = path.canonicalize() else {
            return Ok(());
        };
        let recording = &self.recorder.recording;
        let name = file_name(path);
        let is_archive = name.ends_with(".a");
        let is_whole = is_archive && self.takes_whole_archives;
        if is_archive && path.starts_with(&self.recorder.settings.scratch) && !path.is_symlink() {
            let members = recording.objects_in(path)?.into_iter();
            self.link.objects.extend(members.map(|member| Object {
                is_optional: !is_whole,
                ..member
            }));
        } else if is_archive || is_library_name(name) {
            let is_own = real.starts_with(&self.recorder.settings.scratch);
            self.link.libraries.push(Library {
                name: library_name(name),
                file: Some((file_name(&real).to_owned(), real.metadata()?.len())),
                digest: is_own.then(|| Digest::of_file(&real)).transpose()?,
                is_whole,
            });
        } else if real.is_file() {
            self.add_object(path)?;
        }
        Ok(())
    }

    /// An object that `ld -r` made stands for those that went into it. So does a device link's, but
    /// those are all given again.
    fn add_object(&mut self, path: &Path) -> Result<()> {
        let recording = &self.recorder.recording;
        let object = recording.object(path, Digest::of_file(path)?);
        let earlier = match object.compile {
            Some(_) => None,
            None => (recording.links()?.into_iter()).rfind(|it| it.digest == Some(object.digest)),
        };
        match earlier {
            Some(link) if link.flags.iter().any(|it| it.name == "-dlink") => {}
            Some(link) => self.link.objects.extend(link.objects),
            None => self.link.objects.push(object),
        }
        Ok(())
    }
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

/// `z` for `libz.so.1`, and `python3.12` for `libpython3.12.a`.
fn library_name(file_name: &str) -> String {
    let name = file_name.strip_prefix("lib").unwrap_or(file_name);
    let before_suffix = (name.strip_suffix(".a").or(name.strip_suffix(".dylib")))
        .or(name.split_once(".so").map(|it| it.0));
    before_suffix.unwrap_or(name).to_owned()
}
