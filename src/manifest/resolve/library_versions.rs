//! Gathers the versions that `uses` asks of NVIDIA's libraries.

use anyhow::Result;

use crate::manifest::settings::Settings;
use crate::spec::library_request::LibraryRequest;

/// Moves entries such as `cudnn < 9` to the wheel's CUDA settings, and leaves the names in `uses`.
pub fn gather(settings: &mut Settings) -> Result<()> {
    let of_targets = settings.targets.iter_mut().flat_map(|it| &mut it.uses);
    let of_cmake = settings.cmake.iter_mut().flat_map(|it| &mut it.uses);
    for entry in of_targets.chain(of_cmake) {
        if let Some(request) = LibraryRequest::split(entry)
            && !request.versions.is_empty()
        {
            request.range().map_err(|error| entry.place.blame(error))?;
            let name = request.name.to_owned();
            let written = std::mem::replace(&mut entry.value, name);
            settings.cuda.library_requests.push(written);
        }
    }
    Ok(())
}
