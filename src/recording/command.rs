//! Reads any command line of gcc, clang or nvcc, and gives each flag one spelling.
//!
//! `cc` has a reader too, which refuses what it does not know. This one keeps an unknown flag as it is.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::detect::file_name;
use crate::manifest::SourceKind;
use crate::plan::host_flags_among;
use crate::plan::safe_flags::NVCC_OPTIONS;
use crate::sys::env::Env;

/// The programs after which the compiler's own name follows.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "zig"];
/// How many response files one command may name, which ends a cycle.
const MOST_RESPONSE_FILES: usize = 64;

/// gcc's options whose value may be in the same word, or in the next.
const JOINED: [&str; 15] = [
    "-isystem",
    "-iquote",
    "-idirafter",
    "-MF",
    "-MT",
    "-MQ",
    "-Wl,",
    "-Wp,",
    "-B",
    "-D",
    "-I",
    "-L",
    "-U",
    "-l",
    "-x",
];
/// gcc's and clang's other options whose value is the next word.
const SEPARATE: &str = "-o -include -imacros -Xlinker -Xassembler -Xpreprocessor -Xclang -mllvm \
    --param -arch -target -isysroot --sysroot -framework -undefined -install_name -e -u -z -T";

/// nvcc's options that take a value, beside [`NVCC_OPTIONS`].
const NVCC_WITH_VALUE: &str = "o x I isystem include ccbin MF MT optf t arch gencode \
    Xcompiler Xptxas Xcudafe Xcicc Xfatbin Xnvlink";
/// nvcc's options that have a long name too, each as `short=long`.
const NVCC_LONG_NAMES: &str = "o=output-file c=compile dc=device-c dlink=device-link \
    I=include-path isystem=system-include include=pre-include D=define-macro U=undefine-macro \
    l=library L=library-path O=optimize g=debug G=device-debug lineinfo=generate-line-info \
    ccbin=compiler-bindir MF=dependency-output MT=dependency-target-name optf=options-file \
    MD=generate-dependencies-with-compile MMD=generate-nonsystem-dependencies-with-compile \
    t=threads arch=gpu-architecture code=gpu-code gencode=generate-code w=disable-warnings \
    Xcompiler=compiler-options Xlinker=linker-options Xptxas=ptxas-options \
    Xcudafe=cudafe-options Xfatbin=fatbin-options rdc=relocatable-device-code \
    extended-lambda=expt-extended-lambda dlto=dlink-time-opt objtemp=objdir-as-tempdir \
    res-usage=resource-usage";

/// With one of these, a compiler writes neither an object nor a binary.
const STOPS_BEFORE_OBJECT: &str =
    "-E -S -M -MM -fsyntax-only -### -preprocess -ptx -cubin -fatbin -cuda -optix-ir -dryrun";
/// The options that name a compile's outputs or say how it is run, which listing headers does without.
const NOT_FOR_LISTING: &str = "-c -dc -o -MD -MMD -MF -MT -MQ -MP -objtemp -t";

/// An option with its value. An input file is one with no name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

/// A flag, and the words that gave it.
struct Argument {
    flag: Flag,
    words: Vec<String>,
}

pub struct CompilerCommand {
    /// The compiler, after any launchers.
    program: Vec<String>,
    arguments: Vec<Argument>,
    /// What nvcc takes from its variables, to go before and after those.
    implied: [Vec<Argument>; 2],
}

impl Flag {
    fn new(name: &str, value: Option<&str>) -> Self {
        Self {
            name: name.to_owned(),
            value: value.map(str::to_owned),
        }
    }

    pub fn value(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    /// Whether its name is one of `names`, which are separated by blanks.
    pub fn is_among(&self, names: &str) -> bool {
        names.split_whitespace().any(|name| name == self.name)
    }

    pub fn is_input(&self) -> bool {
        self.name.is_empty()
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value } = self;
        match value {
            None => write!(f, "{name}"),
            Some(value) if self.is_input() || JOINED.contains(&name.as_str()) => {
                write!(f, "{name}{value}")
            }
            Some(value) if self.is_among(SEPARATE) => write!(f, "{name} {value}"),
            Some(value) => write!(f, "{name}={value}"),
        }
    }
}

impl CompilerCommand {
    pub fn parse(words: &[String], env: &Env) -> Self {
        let is_launcher = |word: &&String| LAUNCHERS.contains(&file_name(Path::new(word)));
        let launchers = words.iter().take_while(is_launcher).count();
        let (program, args) = words.split_at(words.len().min(launchers + 1));
        let mut command = Self {
            program: program.to_vec(),
            arguments: Vec::new(),
            implied: Default::default(),
        };
        let read = if command.is_nvcc() {
            command.implied = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"]
                .map(|name| arguments(&env.words(name).unwrap_or_default(), nvcc_flag));
            nvcc_flag
        } else {
            gcc_flag
        };

        command.arguments = arguments(args, read);
        for _ in 0..MOST_RESPONSE_FILES {
            let mut all = command.arguments.iter().enumerate();
            let found = all.find_map(|(index, it)| Some((index, response_file(&it.flag, env)?)));
            let Some((index, words)) = found else { break };
            let inner = arguments(&words, read);
            command.arguments.splice(index..=index, inner);
        }
        command
    }

    fn program_name(&self) -> &str {
        let last = self.program.last();
        last.map_or("", |word| file_name(Path::new(word)))
    }

    pub fn is_nvcc(&self) -> bool {
        self.program_name() == "nvcc"
    }

    /// Whether the compiler takes `.c` for C++, and links C++'s runtime.
    pub fn is_cxx_driver(&self) -> bool {
        self.program_name().contains("++")
    }

    /// The flags in order. Those that are handed on to the host compiler or the preprocessor count
    /// as given directly.
    pub fn flags(&self) -> Vec<Flag> {
        let [before, after] = &self.implied;
        let all = before.iter().chain(&self.arguments).chain(after);
        all.flat_map(|it| handed_on(it.flag.clone())).collect()
    }

    pub fn last_value(&self, name: &str) -> Option<&str> {
        let found = self.arguments.iter().rfind(|it| it.flag.name == name);
        found.map(|it| it.flag.value())
    }

    pub fn output(&self) -> Option<&str> {
        self.last_value("-o")
    }

    pub fn compiles(&self) -> bool {
        self.has_any("-c -dc")
    }

    pub fn stops_before_object(&self) -> bool {
        self.has_any(STOPS_BEFORE_OBJECT)
    }

    fn has_any(&self, names: &str) -> bool {
        self.arguments.iter().any(|it| it.flag.is_among(names))
    }

    /// The inputs that are compiled, as opposed to linked.
    pub fn sources(&self) -> Vec<&str> {
        let has_language = self.compiles() && self.last_value("-x").is_some();
        let inputs = self.arguments.iter().filter(|it| it.flag.is_input());
        inputs
            .map(|it| it.flag.value())
            .filter(|path| has_language || SourceKind::of(Path::new(path)).is_some())
            .filter(|path| *path != "-")
            .collect()
    }

    /// The command that writes the headers of `source` to `depfile`. Unless it is nvcc's, it also
    /// prints the preprocessed source.
    pub fn listing_headers(&self, source: &str, depfile: &Path) -> Vec<String> {
        // nvcc would preprocess the source for each architecture.
        let last_gencode = (self.arguments.iter()).rposition(|it| it.flag.name == "-gencode");
        let mut words = self.program.clone();
        for (index, Argument { flag, words: own }) in self.arguments.iter().enumerate() {
            let is_dropped = flag.is_input()
                || flag.is_among(NOT_FOR_LISTING)
                || (flag.name == "-gencode" && Some(index) != last_gencode);
            if !is_dropped {
                words.extend(own.iter().cloned());
            }
        }
        let depfile = depfile.to_string_lossy();
        if self.is_nvcc() {
            words.extend(["-M", source, "-o", &depfile].map(str::to_owned));
        } else {
            words.extend(["-E", "-w", source, "-MD", "-MF", &depfile].map(str::to_owned));
        }
        words
    }
}

/// Reads the flag that starts with `word`. Also says whether `next` was its value.
type ReadFlag = fn(word: &str, next: Option<&str>) -> (Flag, bool);

fn arguments(mut words: &[String], read: ReadFlag) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some(word) = words.first() {
        let (flag, takes_next) = read(word, words.get(1).map(String::as_str));
        let own;
        (own, words) = words.split_at(words.len().min(1 + usize::from(takes_next)));
        arguments.push(Argument {
            flag,
            words: own.to_vec(),
        });
    }
    arguments
}

fn gcc_flag(word: &str, next: Option<&str>) -> (Flag, bool) {
    if word == "-" || !word.starts_with('-') {
        return (Flag::new("", Some(word)), false);
    }
    if JOINED.contains(&word) || Flag::new(word, None).is_among(SEPARATE) {
        return (Flag::new(word, next), true);
    }
    let mut names = JOINED.into_iter().chain(["-o"]);
    let joined = names.find_map(|name| Some((name, word.strip_prefix(name)?)));
    let flag = match joined.or(word.split_once('=')) {
        Some(("--std", value)) => Flag::new("-std", Some(value)),
        Some((name, value)) => Flag::new(name, Some(value)),
        None => Flag::new(word, None),
    };
    (flag, false)
}

/// A flag that nvcc does not know is its host compiler's.
fn nvcc_flag(word: &str, next: Option<&str>) -> (Flag, bool) {
    let Some(bare) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
        return gcc_flag(word, next);
    };
    let (name, value) = match bare.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (bare, None),
    };
    let mut pairs = (NVCC_LONG_NAMES.split_whitespace()).filter_map(|it| it.split_once('='));
    let short = pairs.find(|(short, long)| name == *short || name == *long);
    let flag = Flag::new(&format!("-{}", short.map_or(name, |it| it.0)), value);

    let short_name = &flag.name[1..];
    let takes_value = NVCC_OPTIONS.has(short_name)
        || (NVCC_WITH_VALUE.split_whitespace()).any(|it| it == short_name);
    if takes_value && value.is_none() {
        (Flag::new(&flag.name, next), true)
    } else if takes_value || short.is_some() || word.starts_with("--") {
        (flag, false)
    } else {
        gcc_flag(word, next)
    }
}

/// The words in the file that `flag` names, if it is gcc's `@file` or nvcc's `--options-file`.
fn response_file(flag: &Flag, env: &Env) -> Option<Vec<String>> {
    let path = match flag.name.as_str() {
        "" => flag.value().strip_prefix('@')?,
        "-optf" => flag.value(),
        _ => return None,
    };
    shlex::split(&std::fs::read_to_string(env.absolute(path)).ok()?)
}

/// The flags that `flag` amounts to.
fn handed_on(flag: Flag) -> Vec<Flag> {
    let items = flag.value().split(',');
    let words = match flag.name.as_str() {
        "-Xcompiler" => host_flags_among(&[flag.name.clone(), flag.value().to_owned()]),
        "-Wp," => items.map(str::to_owned).collect(),
        "-Xptxas" | "-Xcudafe" | "-Xfatbin" => {
            let items = items.flat_map(str::split_whitespace);
            return items.map(|it| Flag::new(&flag.name, Some(it))).collect();
        }
        "-dc" => return vec![Flag::new("-rdc", Some("true"))],
        _ => return vec![flag],
    };
    let inner = arguments(&words, gcc_flag).into_iter();
    inner.flat_map(|it| handed_on(it.flag)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> CompilerCommand {
        CompilerCommand::parse(&shlex::split(line).unwrap(), &Env::default())
    }

    fn spelled(line: &str) -> String {
        Vec::from_iter(parsed(line).flags().iter().map(Flag::to_string)).join(" ")
    }

    #[test]
    fn each_flag_of_gcc_has_one_spelling() {
        let line = "ccache gcc -D A=1 -Wp,-DB,-UC --std=c99 -I x -fnew=1 -c a.c -oa.o";
        assert_eq!(
            spelled(line),
            "-DA=1 -DB -UC -std=c99 -Ix -fnew=1 -c a.c -o a.o"
        );
        assert_eq!(parsed(line).sources(), ["a.c"]);
    }

    #[test]
    fn each_flag_of_nvcc_has_one_spelling() {
        let short =
            "nvcc -DA=1 -use_fast_math -Xcompiler=-fPIC,-DB -Xptxas=-v,-O2 -rdc=true -std=c++17";
        let long = "nvcc --define-macro A=1 --use_fast_math --compiler-options \"'-fPIC'\" -DB \
                    --ptxas-options -v -Xptxas -O2 -dc --std c++17";
        assert_eq!(spelled(short), spelled(long));
    }

    #[test]
    fn headers_are_listed_for_one_architecture_and_write_nothing_else() {
        let command = parsed("nvcc -gencode a -gencode=b -MD -MF k.d -Ix -c k.cu -o k.o");
        let words = command.listing_headers("k.cu", Path::new("out"));
        assert_eq!(words.join(" "), "nvcc -gencode=b -Ix -M k.cu -o out");
    }

    #[test]
    fn a_command_may_end_anywhere() {
        for line in [
            "",
            "ccache",
            "gcc -o",
            "nvcc -gencode",
            "nvcc -",
            "gcc @none",
        ] {
            assert!(parsed(line).sources().is_empty(), "{line}");
        }
    }
}
