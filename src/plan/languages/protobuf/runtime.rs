//! Which versions of the `protobuf` package can load the modules that a protoc generates.

use anyhow::Result;

use super::release;
use crate::detect::Tool;
use crate::manifest::Proto;
use crate::plan::Planner;
use crate::spec::version::Version;

/// The versions of the `protobuf` package that load one protoc's modules.
struct CompatibleVersions {
    oldest: Version,
    /// The first version that refuses the modules, if there is one.
    too_new: Option<Version>,
}

impl CompatibleVersions {
    fn of(protoc: &Tool) -> Self {
        let release = release(protoc);
        let oldest = match release {
            ..20 => [3, release],
            20..26 => [3, 20],
            // From 26 on, a module needs the package of its own release.
            26..30 => [5, release],
            30.. => [6 + (release - 30) / 4, release],
        };
        Self {
            oldest: Version::new(oldest),
            too_new: (release < 19).then(|| Version::new([4, 21])),
        }
    }

    fn contains(&self, version: &Version) -> bool {
        *version >= self.oldest && self.too_new.as_ref().is_none_or(|limit| version < limit)
    }

    /// The requirement to suggest to the user.
    fn requirement(&self) -> String {
        let upper_bound = if self.too_new.is_some() { ",<4" } else { "" };
        format!("protobuf>={}{upper_bound}", self.oldest)
    }
}

/// Fails if installing the wheel would bring a `protobuf` that cannot load the table's modules, and
/// warns if the project's requirement merely allows one.
pub fn check_requirement(planner: &mut Planner, proto: &Proto, protoc: &Tool) -> Result<()> {
    let compatible = CompatibleVersions::of(protoc);
    let wanted = compatible.requirement();
    let modules_need = format!(
        "modules from protoc {} ({}) need {wanted}",
        protoc.version,
        protoc.path.display()
    );

    let mut requirements = planner.inputs.settings.metadata.dependencies.iter();
    let Some(declared) = requirements.find(|it| it.name.normalized() == "protobuf") else {
        planner.warn(format!(
            "{modules_need}, and [project].dependencies does not name protobuf"
        ));
        return Ok(());
    };
    let specifiers = &declared.specifiers;

    // The bounds of both ranges, and a version at either extreme, stand for all versions.
    let mut allowed: Vec<_> = specifiers.iter().map(|it| it.version().clone()).collect();
    allowed.extend([Version::new([3]), Version::new([999])]);
    allowed.push(compatible.oldest.clone());
    allowed.extend(compatible.too_new.clone());
    allowed.retain(|version| specifiers.contains(version));

    // Installers take the newest version that is allowed, so that one has to work.
    if let Some(newest) = allowed.iter().max()
        && !compatible.contains(newest)
    {
        return Err(proto.place.error(
            format!("{modules_need}, but the project requires protobuf{specifiers}"),
            format!("require \"{wanted}\", or choose another protoc with PROTOC"),
        ));
    }
    if allowed.iter().any(|version| *version < compatible.oldest) {
        planner.warn(format!(
            "{modules_need}, and [project].dependencies allows older ones"
        ));
    }
    Ok(())
}
