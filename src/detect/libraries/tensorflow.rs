//! TensorFlow. Some of its flags come from native code, so it is imported once and the answer is kept.

use anyhow::Result;

use super::Consumer;
use crate::detect::prefix::entries;
use crate::detect::{Dependency, Detector, Version};

const DESCRIBE: &str = "import json, os
os.environ['TF_CPP_MIN_LOG_LEVEL'] = '3'
import tensorflow as tf
info = getattr(tf.sysconfig, 'get_build_info', dict)()
print('\\n' + json.dumps([tf.__version__, info.get('cuda_version') if info.get('is_cuda_build') else None,
                         tf.sysconfig.get_compile_flags(), tf.sysconfig.get_link_flags()]))";

impl Detector {
    pub(super) fn tensorflow(&self, consumer: Consumer) -> Result<Dependency> {
        let imported = self
            .importable_package(&consumer.python.interpreter, "tensorflow")?
            .dir;
        let root = self.platform_counterpart(consumer.python, &imported, "tensorflow")?;
        let (version, cuda, compile, link): (String, Option<String>, Vec<String>, Vec<String>) =
            self.remembered((DESCRIBE, &imported), &[], |watched| {
                watched.watch_all(entries(&imported).into_iter().filter(|path| path.is_file()));
                self.ask(&consumer.python.interpreter, DESCRIBE, &[])
            })?;
        let mut tensorflow = Dependency::of_package(root.clone(), Version::new(&version));
        // In a cross build, the flags name the copy that was imported.
        let rerooted = |flags: &[String]| -> Vec<String> {
            flags
                .iter()
                .map(|flag| flag.replace(&*imported.to_string_lossy(), &root.to_string_lossy()))
                .collect()
        };
        tensorflow.add_compile_flags(&rerooted(&compile));
        tensorflow.add_link_flags(&rerooted(&link));
        tensorflow.add_runtime_dir(&root);
        let abi = compile
            .iter()
            .find_map(|flag| flag.strip_prefix("-D_GLIBCXX_USE_CXX11_ABI="));
        tensorflow.cxx11_abi = abi.map(|value| value == "1");
        tensorflow.cuda_version = cuda.as_deref().map(Version::new);
        if let (Some(wanted), Some(toolkit)) = (&tensorflow.cuda_version, consumer.toolkit)
            && wanted.major() != toolkit.version.major()
        {
            self.warn(format!(
                "TensorFlow {version} in {} was built with CUDA {wanted}, but the toolkit in {} is CUDA {}",
                root.display(),
                toolkit.root.display(),
                toolkit.version
            ));
        }
        Ok(tensorflow)
    }
}
