//! `[tool.xbuild.test]`.

use anyhow::Result;

use crate::manifest::settings::TestSettings;
use crate::manifest::tables::TestTable;
use crate::manifest::values::non_empty;
use crate::spec::requirement::Requirement;

pub fn read(table: TestTable) -> Result<TestSettings> {
    if let Some(program) = table.command.first().filter(|program| program.is_empty()) {
        return Err(program.error(
            "the test command has no program",
            "write it like [\"python\", \"-m\", \"pytest\"]",
        ));
    }
    let requires = non_empty(table.requires);
    Ok(TestSettings {
        requires: requires
            .iter()
            .map(|text| text.parse(Requirement::parse))
            .collect::<Result<_>>()?,
        command: table.command.into_iter().map(|word| word.value).collect(),
    })
}
