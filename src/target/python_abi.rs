//! Which builds of CPython can load an extension module.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PythonAbi {
    /// Major and minor.
    pub version: (u32, u32),
    /// `sys.abiflags`: `t` for a free-threaded build, `d` for a debug one.
    pub flags: String,
}

impl PythonAbi {
    pub fn is_free_threaded(&self) -> bool {
        self.flags.contains('t')
    }

    /// Reads what `as_request` writes.
    pub fn from_request(text: &str) -> Option<Self> {
        let numbers = text.strip_suffix('t').unwrap_or(text);
        let (major, minor) = numbers.split_once('.')?;
        Some(Self {
            version: (major.parse().ok()?, minor.parse().ok()?),
            flags: text[numbers.len()..].to_owned(),
        })
    }

    /// The ABI as `--python` takes it, such as `3.13t`.
    pub fn as_request(&self) -> String {
        let (major, minor) = self.version;
        let threading = if self.is_free_threaded() { "t" } else { "" };
        format!("{major}.{minor}{threading}")
    }
}

impl Serialize for PythonAbi {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(Some(3))?;
        fields.serialize_entry("free_threaded", &self.is_free_threaded())?;
        fields.serialize_entry("interpreter_tag", &self.interpreter_tag())?;
        fields.serialize_entry("abi_tag", &self.tag())?;
        fields.end()
    }
}
