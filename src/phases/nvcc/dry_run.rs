//! Reads what `nvcc --dryrun` prints: variables, and then the shell commands that nvcc would run.
//!
//! Only the sequence that compiles one source to an object is accepted.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// The releases whose phases have been compared with plain nvcc.
const KNOWN_VERSIONS: RangeInclusive<(u32, u32)> = (12, 9)..=(13, 0);

/// One command.
#[derive(Clone)]
pub struct Phase {
    pub argv: Vec<String>,
}

impl Phase {
    /// The word after `option`.
    pub fn value(&self, option: &str) -> Option<&str> {
        let position = self.argv.iter().rposition(|word| word == option)?;
        self.argv.get(position + 1).map(String::as_str)
    }

    pub fn required(&self, option: &str) -> Result<&str> {
        self.value(option)
            .with_context(|| format!("{} is not given {option}", self.program()))
    }

    /// The rest of the word that starts with `prefix`.
    pub fn joined_value(&self, prefix: &str) -> Option<&str> {
        let mut words = self.argv.iter().rev();
        words.find_map(|word| word.strip_prefix(prefix))
    }

    pub fn has(&self, word: &str) -> bool {
        self.argv.iter().any(|it| it == word)
    }

    /// The file name of the program.
    pub fn program(&self) -> &str {
        let name = Path::new(&self.argv[0]).file_name();
        name.and_then(|it| it.to_str()).unwrap_or_default()
    }

    /// The source of one of the host compiler's commands, which is given just before `-o`.
    pub fn input(&self) -> Result<&str> {
        match &self.argv[..] {
            [.., input, option, _] if option == "-o" => Ok(input),
            _ => bail!("the command for {} has an unknown form", self.program()),
        }
    }

    /// The command with each word that equals `old` replaced.
    pub fn replacing(&self, old: &str, new: &str) -> Self {
        let replace = |word: &String| if word == old { new } else { word }.to_owned();
        let argv = self.argv.iter().map(replace).collect();
        Self { argv }
    }
}

/// All that nvcc would do for one source, in its order.
pub struct DryRun {
    pub variables: Vec<(String, String)>,
    /// nvcc's own warnings.
    pub warnings: String,
    pub phases: Vec<(Role, Phase)>,
}

/// What a phase is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// The host compiler's `-E`, for the host or for one architecture.
    Preprocess,
    /// nvcc itself writes this depfile, from what has been preprocessed.
    Depfile(String),
    /// `cudafe++` writes the host's half of the source.
    FrontEnd,
    /// `cicc` compiles the device's half to PTX, for one architecture.
    Cicc,
    /// `ptxas` compiles PTX to machine code.
    Ptxas,
    /// `fatbinary` packs the device code into a C file.
    Fatbinary,
    /// The host compiler compiles the host's half, which includes that file.
    Host,
}

impl DryRun {
    pub fn parse(printed: &str) -> Result<Self> {
        let mut dry_run = Self {
            variables: Vec::new(),
            warnings: String::new(),
            phases: Vec::new(),
        };
        for line in printed.lines() {
            match line.strip_prefix("#$ ") {
                Some(command) => dry_run.take(command)?,
                None if line.starts_with("nvcc warning") => dry_run.warnings.extend([line, "\n"]),
                None => bail!("nvcc --dryrun printed `{line}`"),
            }
        }
        dry_run.check()?;
        Ok(dry_run)
    }

    fn take(&mut self, line: &str) -> Result<()> {
        let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
            ensure!(self.phases.is_empty(), "nvcc sets {name} between phases");
            self.variables.push((name.to_owned(), value.to_owned()));
        } else if let Some(path) = line.strip_prefix("-- Filter Dependencies -- > ") {
            let nothing = Phase { argv: Vec::new() };
            self.phases.push((Role::Depfile(path.to_owned()), nothing));
        } else if !line.starts_with("rm ") {
            let phase = self.phase_of(line)?;
            self.phases.push((role_of(&phase)?, phase));
        }
        Ok(())
    }

    fn phase_of(&self, line: &str) -> Result<Phase> {
        let mut argv = Vec::new();
        // Under `--threads`, nvcc collects what each command prints in files.
        let redirected = line.rsplit_once(" > ");
        let redirected = redirected.filter(|(_, files)| files.trim_end().ends_with("_stderr"));
        let mut rest = redirected.map_or(line, |(command, _)| command);
        if let Some(arguments) = rest.strip_prefix("\"$CICC_PATH/cicc\" ") {
            let dir = self.variables.iter().rfind(|(name, _)| name == "CICC_PATH");
            argv.push(format!("{}/cicc", dir.context("CICC_PATH is not set")?.1));
            rest = arguments;
        }
        if let Some(character) = first_for_the_shell(rest) {
            bail!("nvcc's shell would act on a `{character}` in the command");
        }
        argv.extend(shlex::split(rest).context("a quote in the command is not closed")?);
        ensure!(!argv.is_empty(), "nvcc --dryrun printed an empty command");
        Ok(Phase { argv })
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Phase> {
        let phases = self.phases.iter().filter(move |(other, _)| *other == role);
        phases.map(|(_, phase)| phase)
    }

    /// The word of `phase` that is the output of some phase with the role `writer`.
    pub fn input_of<'p>(&self, phase: &'p Phase, writer: Role) -> Result<&'p str> {
        let is_written = |word: &&String| {
            let mut writers = self.with_role(writer.clone());
            writers.any(|it| it.value("-o") == Some(word))
        };
        let input = phase.argv.iter().find(is_written).map(String::as_str);
        input.with_context(|| format!("the input of {} is not known", phase.program()))
    }

    /// The only phase with this role.
    pub fn only(&self, role: Role) -> Result<&Phase> {
        match self.with_role(role.clone()).collect::<Vec<_>>()[..] {
            [phase] => Ok(phase),
            _ => bail!("it does not compile one CUDA source to an object"),
        }
    }

    fn check(&self) -> Result<()> {
        let front_end = self.only(Role::FrontEnd)?;
        self.only(Role::Fatbinary)?;
        self.only(Role::Host)?;

        let number = |name: &str| {
            let preprocess = self.with_role(Role::Preprocess).next()?;
            preprocess.joined_value(name)?.parse().ok()
        };
        let version = number("-D__CUDACC_VER_MAJOR__=").zip(number("-D__CUDACC_VER_MINOR__="));
        let version @ (major, minor) = version.context("nvcc does not tell its version")?;
        ensure!(
            KNOWN_VERSIONS.contains(&version),
            "xbuild does not know the phases of nvcc {major}.{minor}"
        );
        ensure!(
            front_end.joined_value("--gnu_version=").is_some() && !front_end.has("--clang"),
            "its host compiler is not gcc"
        );
        Ok(())
    }
}

fn role_of(phase: &Phase) -> Result<Role> {
    let is_host_compiler = phase.joined_value("-D__CUDA_ARCH_LIST__=").is_some();
    Ok(match phase.program() {
        "cudafe++" if phase.has("--gen_module_id_file") => Role::FrontEnd,
        "cicc" if !phase.has("--gen_module_id_file") => Role::Cicc,
        "ptxas" => Role::Ptxas,
        "fatbinary" => Role::Fatbinary,
        _ if is_host_compiler && phase.has("-E") => Role::Preprocess,
        _ if is_host_compiler && phase.has("-c") => Role::Host,
        program => bail!("nvcc would run {program} in a way that xbuild does not know"),
    })
}

/// The first character for which a shell would do more than split words and take quotes away.
fn first_for_the_shell(line: &str) -> Option<char> {
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') => return Some(character),
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if ";&|<>*?[{(~#".contains(character) => return Some(character),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = r#"nvcc warning : old
#$ CICC_PATH=/cuda dir/nvvm
#$ g++ -D__CUDA_ARCH_LIST__=800 -E -D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0 "k.cu" -o "k.ii"
#$ -- Filter Dependencies -- > k.d
#$ cudafe++ --gnu_version=120200 --gen_module_id_file "k.ii"
#$ "$CICC_PATH/cicc" "k.ii" -o "k.ptx" > /tmp/1_stdout 2>/tmp/1_stderr
#$ fatbinary --create="k.fatbin"
#$ g++ -D__CUDA_ARCH_LIST__=800 -c -DA=\$b\ c "k.cpp" -o "k.o"
#$ rm k.ii
"#;

    #[test]
    fn commands_become_words() {
        let dry_run = DryRun::parse(PRINTED).unwrap();
        assert_eq!(dry_run.warnings, "nvcc warning : old\n");
        assert_eq!(dry_run.phases[1].0, Role::Depfile("k.d".to_owned()));
        let cicc = dry_run.only(Role::Cicc).unwrap();
        assert_eq!(cicc.argv, ["/cuda dir/nvvm/cicc", "k.ii", "-o", "k.ptx"]);
        assert!(dry_run.only(Role::Host).unwrap().has("-DA=$b c"));
    }

    #[test]
    fn anything_unknown_is_refused() {
        for (old, new, reason) in [
            ("MAJOR__=13", "MAJOR__=14", "nvcc 14.0"),
            ("#$ rm", "#$ nvlink", "nvlink"),
            ("#$ rm", "rm", "printed `rm k.ii`"),
            (r"\$b", "$b", "`$`"),
            ("\"k.cpp\"", "k.cpp; ls", "`;`"),
            ("--gnu_version", "--clang --gnu_version", "not gcc"),
            ("#$ fatbinary", "#$ ptxas", "one CUDA source"),
        ] {
            let error = DryRun::parse(&PRINTED.replace(old, new)).err().unwrap();
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}
