//! The build id, by which a debugger finds a stripped file's debug information.

use anyhow::Result;

use super::file::Elf;
use super::structs::NoteHeader;

const SECTION_NAME: &str = ".note.gnu.build-id";
const NOTE_NAME: &[u8] = b"GNU\0";
const MAX_NOTE_SIZE: u64 = 128;

impl Elf<'_> {
    /// The build id in hexadecimal digits, if the linker wrote one.
    pub(crate) fn build_id(&self) -> Result<Option<String>> {
        let is_note = self.section_names_matching(|name| name == SECTION_NAME)?;
        let Some(index) = is_note.iter().position(|&matches| matches) else {
            return Ok(None);
        };
        let section = &self.sections[index];
        let header: NoteHeader = self.read_struct(section.offset, "build id")?;
        let note = self.read_bytes(section.offset, section.size.min(MAX_NOTE_SIZE), "build id")?;

        let id = note
            .get(self.encoding().size_of::<NoteHeader>() as usize..)
            .and_then(|rest| rest.strip_prefix(NOTE_NAME))
            .and_then(|content| content.get(..header.content_size as usize));
        Ok(id.filter(|id| !id.is_empty()).map(hex::encode))
    }
}
