//! What CMake is told of the target's system.

use anyhow::Result;

use super::hints::Hints;
use crate::detect::this_machine;
use crate::manifest::CmakeProject;
use crate::plan::Planner;
use crate::target::Os;

impl Planner<'_> {
    pub(super) fn hint_platform(&self, hints: &mut Hints, project: &CmakeProject) -> Result<()> {
        let target = self.inputs.target;
        let Some((major, minor)) = target.macos_deployment_target() else {
            hints.set("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON");
            if self.is_linux_cross_build() {
                self.hint_cross_build(hints, project)?;
            }
            return Ok(());
        };
        hints.set("CMAKE_OSX_DEPLOYMENT_TARGET", format!("{major}.{minor}"));
        hints.set("CMAKE_OSX_ARCHITECTURES", target.platform.arch.apple_name());
        // Mach-O files are not edited afterwards, so they are linked with their final search path.
        let is_collected = !project.collect.is_empty();
        hints.set(
            "CMAKE_INSTALL_RPATH",
            "@loader_path;@loader_path/lib;@loader_path/../lib",
        );
        hints.set(
            "CMAKE_BUILD_WITH_INSTALL_RPATH",
            if is_collected { "ON" } else { "OFF" },
        );
        if this_machine().os != Os::Macos {
            hints.set("CMAKE_SYSTEM_NAME", "Darwin");
        }
        Ok(())
    }
}
