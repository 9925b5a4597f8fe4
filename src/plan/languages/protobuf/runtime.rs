//! Which versions of the packages `protobuf` and `grpcio` can load the modules that a protoc generates.

use anyhow::Result;

use super::release;
use crate::detect::Tool;
use crate::manifest::Proto;
use crate::plan::Planner;
use crate::spec::version::Version;

/// The first grpcio-tools whose modules need a `grpcio` of their own release or later.
const FIRST_TO_CHECK_GRPCIO: (u32, u32) = (1, 63);

/// The versions of a package that load one generator's modules.
struct CompatibleVersions {
    package: &'static str,
    oldest: Version,
    /// The first version that refuses the modules, if there is one.
    too_new: Option<Version>,
}

impl CompatibleVersions {
    fn of_protobuf(protoc: &Tool) -> Self {
        let release = release(protoc);
        let oldest = match release {
            ..20 => [3, release],
            20..26 => [3, 20],
            // From 26 on, a module needs the package of its own release.
            26..30 => [5, release],
            30.. => [6 + (release - 30) / 4, release],
        };
        Self {
            package: "protobuf",
            oldest: Version::new(oldest),
            too_new: (release < 19).then(|| Version::new([4, 21])),
        }
    }

    /// A plug-in does not tell its version, so only grpcio-tools gives a bound.
    fn of_grpcio(generator: &Tool) -> Self {
        let oldest = if generator.version.pair() >= FIRST_TO_CHECK_GRPCIO {
            generator.version.numbers()
        } else {
            vec![0]
        };
        Self {
            package: "grpcio",
            oldest: Version::new(oldest.into_iter().map(u64::from)),
            too_new: None,
        }
    }

    fn contains(&self, version: &Version) -> bool {
        *version >= self.oldest && self.too_new.as_ref().is_none_or(|limit| version < limit)
    }

    /// The requirement to suggest to the user.
    fn requirement(&self) -> String {
        if self.oldest == Version::new([0]) {
            return self.package.to_owned();
        }
        let upper_bound = if self.too_new.is_some() { ",<4" } else { "" };
        format!("{}>={}{upper_bound}", self.package, self.oldest)
    }
}

/// Checks the project's requirement of `protobuf` against the messages that `protoc` generates.
pub fn check_protobuf(planner: &mut Planner, proto: &Proto, protoc: &Tool) -> Result<()> {
    let compatible = CompatibleVersions::of_protobuf(protoc);
    let made_by = format!("protoc {} ({})", protoc.version, protoc.path.display());
    let other_remedy = "choose another protoc with PROTOC";
    check_requirement(planner, proto, &compatible, &made_by, other_remedy)
}

/// Checks the project's requirement of `grpcio` against the services that `generator` writes.
pub fn check_grpcio(planner: &mut Planner, proto: &Proto, generator: &Tool) -> Result<()> {
    let compatible = CompatibleVersions::of_grpcio(generator);
    let made_by = if generator.is_grpcio_tools() {
        format!("grpcio-tools {}", generator.version)
    } else {
        generator.path.display().to_string()
    };
    let other_remedy = "build with an older grpcio-tools";
    check_requirement(planner, proto, &compatible, &made_by, other_remedy)
}

/// Fails if installing the wheel would bring a package that cannot load the table's modules, and
/// warns if the project's requirement merely allows one.
fn check_requirement(
    planner: &mut Planner,
    proto: &Proto,
    compatible: &CompatibleVersions,
    made_by: &str,
    other_remedy: &str,
) -> Result<()> {
    let package = compatible.package;
    let wanted = compatible.requirement();
    let modules_need = format!("modules from {made_by} need {wanted}");

    let mut requirements = planner.inputs.settings.metadata.dependencies.iter();
    let Some(declared) = requirements.find(|it| it.name.normalized() == package) else {
        planner.warn(format!(
            "{modules_need}, and [project].dependencies does not name {package}"
        ));
        return Ok(());
    };
    let specifiers = &declared.specifiers;

    // The bounds of both ranges, and a version at either extreme, stand for all versions.
    let mut allowed: Vec<_> = specifiers.iter().map(|it| it.version().clone()).collect();
    allowed.extend([Version::new([0]), Version::new([999])]);
    allowed.push(compatible.oldest.clone());
    allowed.extend(compatible.too_new.clone());
    allowed.retain(|version| specifiers.contains(version));

    // Installers take the newest version that is allowed, so that one has to work.
    if let Some(newest) = allowed.iter().max()
        && !compatible.contains(newest)
    {
        return Err(proto.place.error(
            format!("{modules_need}, but the project requires {package}{specifiers}"),
            format!("require \"{wanted}\", or {other_remedy}"),
        ));
    }
    if allowed.iter().any(|version| *version < compatible.oldest) {
        planner.warn(format!(
            "{modules_need}, and [project].dependencies allows older ones"
        ));
    }
    Ok(())
}
