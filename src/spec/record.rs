//! RECORD: the hash and size of every file of a wheel.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

pub use crate::sys::digest::Digest;

/// One file's line in RECORD.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordRow {
    /// The path of the file in the wheel.
    pub path: String,
    /// The hash as `<algorithm>=<base64>`. RECORD's own row has neither hash nor size.
    pub hash: Option<String>,
    pub size: Option<u64>,
}

impl RecordRow {
    /// The row of a file whose SHA-256 is `digest`.
    pub fn new(path: &str, digest: Digest, size: u64) -> Self {
        Self {
            path: path.to_owned(),
            hash: Some(format_hash("sha256", &digest.0)),
            size: Some(size),
        }
    }

    /// The row of a file that cannot be hashed, such as RECORD itself.
    pub fn unhashed(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            hash: None,
            size: None,
        }
    }
}

/// A hash as RECORD spells it.
pub fn format_hash(algorithm: &str, hash: &[u8]) -> String {
    format!("{algorithm}={}", URL_SAFE_NO_PAD.encode(hash))
}

/// The bytes of a RECORD file.
pub fn render_record(rows: impl IntoIterator<Item = RecordRow>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        let size = row.size.map(|size| size.to_string()).unwrap_or_default();
        writer.write_record([&row.path, row.hash.as_deref().unwrap_or_default(), &size])?;
    }
    Ok(writer.into_inner()?)
}

/// The rows of a RECORD file, in its order.
pub fn parse_record(text: &[u8]) -> Result<Vec<RecordRow>> {
    // `flexible` leaves a wrong number of columns to `parse_row`, which names the row.
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(text);
    reader.records().map(|row| parse_row(&row?)).collect()
}

fn parse_row(columns: &csv::StringRecord) -> Result<RecordRow> {
    let path = &columns[0];
    ensure!(
        columns.len() == 3,
        "the row of `{path}` does not have three columns"
    );
    let unless_empty = |index: usize| Some(&columns[index]).filter(|text| !text.is_empty());
    let size = unless_empty(2).map(str::parse).transpose();
    Ok(RecordRow {
        path: path.to_owned(),
        hash: unless_empty(1).map(str::to_owned),
        size: size.with_context(|| format!("the size of `{path}` is not a number"))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_paths_survive_a_round_trip() {
        let rows = [
            RecordRow::new("a, \"b\" é.py", Digest::of(""), 0),
            RecordRow::unhashed("RECORD"),
        ];
        let text = render_record(rows.clone()).unwrap();
        let expected = "\"a, \"\"b\"\" é.py\",\
                        sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\nRECORD,,\n";
        assert_eq!(String::from_utf8_lossy(&text), expected);
        assert_eq!(parse_record(&text).unwrap(), rows);
    }

    #[test]
    fn malformed_rows_are_refused() {
        assert!(parse_record(b"a.py,sha256=x\n").is_err());
        assert!(parse_record(b"a.py,sha256=x,many\n").is_err());
    }
}
