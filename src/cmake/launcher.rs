//! Sends CMake's compiles through `xbuild cc`.
//!
//! The child does this, and not the planner, because xbuild's own path must stay out of the key.

use std::path::Path;

use anyhow::Result;

use crate::plan::cmake_job::CmakeJob;
use crate::plan::compiler_cache::{RECORD_COMMAND, roots_variable};

const LANGUAGES: [&str; 3] = ["C", "CXX", "CUDA"];

/// Puts `xbuild cc` in front of any launcher that the job has.
pub fn add_compiler_cache(job: &mut CmakeJob) -> Result<()> {
    let xbuild = std::env::current_exe()?;
    for language in LANGUAGES {
        let name = format!("CMAKE_{language}_COMPILER_LAUNCHER");
        let mut launcher = format!("{};cc", xbuild.display());
        // The last define of a name is the one that counts.
        let others = job.defines.iter().rfind(|(defined, _)| *defined == name);
        if let Some((_, others)) = others.filter(|(_, others)| !others.is_empty()) {
            launcher = format!("{launcher};{others}");
        }
        // The CMake of an ExternalProject gets no defines, and reads the variable.
        job.env.insert(name.clone(), launcher.clone());
        job.defines.push((name, launcher));
    }
    job.env.extend([roots_variable(&job.roots)?]);
    Ok(())
}

/// Makes the recorder the one launcher of compiles and of links.
pub fn add_recorder(job: &mut CmakeJob, recording: &Path) -> Result<()> {
    let xbuild = std::env::current_exe()?;
    let launcher = format!(
        "{};{RECORD_COMMAND};{}",
        xbuild.display(),
        recording.display()
    );
    for language in LANGUAGES {
        for tool in ["COMPILER", "LINKER"] {
            let name = format!("CMAKE_{language}_{tool}_LAUNCHER");
            job.env.insert(name.clone(), launcher.clone());
            job.defines.push((name, launcher.clone()));
        }
    }
    Ok(())
}
