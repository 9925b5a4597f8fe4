//! TensorFlow. Some of its flags come from native code, so it is imported once and the answer is
//! cached.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Consumer;
use crate::detect::prefix::entries;
use crate::detect::{Dependency, Detector, Interpreter, LooseVersion};

/// The distributions that install the package `tensorflow` under another name.
const OTHER_DISTRIBUTIONS: [&str; 2] = ["tensorflow-cpu", "tf-nightly"];

const DESCRIBE: &str = "import json, os
os.environ['TF_CPP_MIN_LOG_LEVEL'] = '3'
import tensorflow as tf
info = getattr(tf.sysconfig, 'get_build_info', dict)()
print('\\n' + json.dumps({
    'version': tf.__version__,
    'cuda_version': info.get('cuda_version') if info.get('is_cuda_build') else None,
    'compile_flags': tf.sysconfig.get_compile_flags(),
    'link_flags': tf.sysconfig.get_link_flags(),
}))";

/// What `DESCRIBE` prints.
#[derive(Serialize, Deserialize)]
struct TensorFlowBuild {
    version: String,
    cuda_version: Option<String>,
    compile_flags: Vec<String>,
    link_flags: Vec<String>,
}

impl Detector {
    pub(super) fn tensorflow(&self, consumer: Consumer) -> Result<Dependency> {
        let interpreter = &consumer.python.interpreter;
        let imported = self.importable_package(interpreter, "tensorflow")?.dir;
        let root = self.platform_counterpart(consumer.python, &imported, "tensorflow")?;
        let build = self.tensorflow_build(interpreter, &imported)?;

        // In a cross build, the flags name the copy that was imported and not the platform's.
        let mut tensorflow =
            Dependency::of_package(root.clone(), LooseVersion::new(&build.version));
        tensorflow.add_compile_flags(&replace_dir(&build.compile_flags, &imported, &root));
        tensorflow.add_link_flags(&replace_dir(&build.link_flags, &imported, &root));
        tensorflow.add_runtime_dir(&root);
        tensorflow.cxx11_abi = build
            .compile_flags
            .iter()
            .find_map(|flag| flag.strip_prefix("-D_GLIBCXX_USE_CXX11_ABI="))
            .map(|value| value == "1");
        tensorflow.cuda_version = build.cuda_version.as_deref().map(LooseVersion::new);

        if let Some(wanted) = &tensorflow.cuda_version
            && let Some(toolkit) = consumer.toolkit
            && wanted.major() != toolkit.version.major()
        {
            self.warn(format!(
                "TensorFlow {} in {} was built with CUDA {wanted}, \
                 but the toolkit in {} is CUDA {}",
                build.version,
                root.display(),
                toolkit.root.display(),
                toolkit.version
            ));
        }
        Ok(tensorflow)
    }

    /// TensorFlow's directory and version, with none of its flags.
    pub(super) fn tensorflow_without_import(
        &self,
        interpreter: &Interpreter,
    ) -> Result<Dependency> {
        let package = self.importable_package(interpreter, "tensorflow")?;
        let mut version = package.version;
        if version.is_empty()
            && let Some(other) = OTHER_DISTRIBUTIONS
                .iter()
                .find_map(|name| interpreter.site_dirs.installed_version(name))
        {
            version = LooseVersion::new(&other);
        }
        Ok(Dependency {
            name: "tensorflow".into(),
            ..Dependency::of_package(package.dir, version)
        })
    }

    fn tensorflow_build(&self, interpreter: &Interpreter, dir: &Path) -> Result<TensorFlowBuild> {
        self.cached_on_disk((DESCRIBE, dir), &[], |watched| {
            watched.watch_all(entries(dir).into_iter().filter(|path| path.is_file()));
            self.ask(interpreter, DESCRIBE, &[])
        })
    }
}

fn replace_dir(flags: &[String], old: &Path, new: &Path) -> Vec<String> {
    flags
        .iter()
        .map(|flag| flag.replace(&*old.to_string_lossy(), &new.to_string_lossy()))
        .collect()
}
