//! `readme`: the long description and its content type.

use std::path::Path;

use anyhow::Result;

use super::MetadataReader;
use super::fields::one_line;
use crate::manifest::field::Either;
use crate::manifest::place::Located;
use crate::manifest::tables::ReadmeTable;
use crate::spec::metadata::Readme;

const CONTENT_TYPES: [&str; 3] = ["text/markdown", "text/x-rst", "text/plain"];
const CONTENT_TYPE_HINT: &str = "use text/markdown, text/x-rst or text/plain";

impl MetadataReader<'_> {
    /// The readme, which is written as the path of a file or as a table.
    pub(super) fn readme(&mut self, written: &Either<Located, ReadmeTable>) -> Result<Readme> {
        match written {
            Either::First(file) => Ok(Readme {
                content_type: content_type_by_suffix(file)?,
                text: self.read_file(file)?,
            }),
            Either::Second(table) => self.readme_from_table(table),
        }
    }

    fn readme_from_table(&mut self, table: &ReadmeTable) -> Result<Readme> {
        if let Some(charset) = &table.charset
            && !charset.replace('-', "").eq_ignore_ascii_case("utf8")
        {
            return Err(charset.error(
                format!("the charset `{charset}` is not supported"),
                "save the file as UTF-8",
            ));
        }

        let text = match (&table.file, &table.text) {
            (Some(file), None) => self.read_file(file)?,
            (None, Some(text)) => text.clone(),
            _ => {
                return Err(table.place.error(
                    "`readme` needs either `file` or `text`",
                    "give exactly one of them",
                ));
            }
        };
        let content_type = match (&table.content_type, &table.file) {
            (Some(given), _) => checked_content_type(given)?,
            (None, Some(file)) => content_type_by_suffix(file)?,
            (None, None) => {
                let message = "`readme` has no `content-type`";
                return Err(table.place.error(message, CONTENT_TYPE_HINT));
            }
        };
        Ok(Readme { text, content_type })
    }
}

/// `given`, checked to be one of [`CONTENT_TYPES`], with any parameters after `;` kept.
fn checked_content_type(given: &Located) -> Result<String> {
    let media_type = given.split(';').next().unwrap_or_default().trim();
    if !CONTENT_TYPES.contains(&media_type.to_ascii_lowercase().as_str()) {
        let message = format!("`{given}` is not a readme's content type");
        return Err(given.error(message, CONTENT_TYPE_HINT));
    }
    one_line(given)
}

fn content_type_by_suffix(file: &Located) -> Result<String> {
    let suffix = Path::new(file.as_str()).extension();
    let suffix = suffix.map(|suffix| suffix.to_string_lossy().to_lowercase());
    match suffix.as_deref() {
        Some("md" | "markdown") => Ok("text/markdown".to_owned()),
        Some("rst") => Ok("text/x-rst".to_owned()),
        Some("txt") | None => Ok("text/plain".to_owned()),
        Some(_) => Err(file.error(
            format!("the format of `{file}` is not known"),
            format!("write readme = {{ file = \"{file}\", content-type = \"text/plain\" }}"),
        )),
    }
}
