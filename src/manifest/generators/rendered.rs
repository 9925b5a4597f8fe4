//! `header` and `template` tables, whose text is known as soon as the manifest is resolved.

use anyhow::Result;

use crate::manifest::defines::header_text;
use crate::manifest::expressions::Evaluator;
use crate::manifest::path_resolver::PathResolver;
use crate::manifest::paths::confined_file;
use crate::manifest::place::{Located, Place};
use crate::manifest::settings::RenderedFile;
use crate::manifest::tables::{HeaderTable, TemplateTable};
use crate::manifest::values::required;

pub fn header(table: HeaderTable) -> Result<RenderedFile> {
    let path = required(table.path, &table.place, "path")?;
    let text = header_text(&table.defines, table.off)?;
    rendered_file(table.place, text, Some(path), table.output)
}

pub fn template(
    table: TemplateTable,
    evaluator: &Evaluator,
    paths: &PathResolver,
) -> Result<RenderedFile> {
    if table.path.is_none() && table.output.is_none() {
        return Err(table.place.error(
            "this template's result goes nowhere",
            "add `output` to put it in the wheel, or `path` to put it under dirs.generated",
        ));
    }
    let (input, source) = paths.read(&required(table.input, &table.place, "input")?)?;
    let text = evaluator.render_file(&input, source)?;
    rendered_file(table.place, text, table.path, table.output)
}

/// Puts the file together, checking that neither of its paths leads out of its directory.
fn rendered_file(
    place: Place,
    text: String,
    path: Option<Located>,
    output: Option<Located>,
) -> Result<RenderedFile> {
    let path = path.map(|path| confined_file(&path, "dirs.generated"));
    let output = output.map(|output| confined_file(&output, "the wheel"));
    Ok(RenderedFile {
        place,
        text,
        path: path.transpose()?,
        output: output.transpose()?,
    })
}
