//! The library's released interface, named through its released paths.
//!
//! If these tests stop compiling, a change has broken the interface: undo the change, and leave the
//! tests alone. Each item is imported with `pub use`, which also fails if the item is no longer
//! public. Each function is bound to its signature, and each field to its type. New items go here
//! when they are released.

mod released_elf;
mod released_spec;

use std::process::ExitCode;

pub use crate::cli::main;

const _: fn() -> ExitCode = main;

/// Compiles only if a type has the traits that are listed after it.
macro_rules! assert_traits {
    ($type:ty: $($bound:path),+) => {
        const _: fn() = || {
            fn has_traits<T: $($bound +)+>() {}
            has_traits::<$type>();
        };
    };
}

/// Compiles only if a structure has these fields, of these types. Without a final `..` it must have
/// no others, since users may build it with a literal.
macro_rules! assert_fields {
    ($name:ident { $($field:ident: $type:ty),+ $(,)? }) => {
        const _: fn($($type),+) = |$($field),+| _ = $name { $($field),+ };
    };
    ($name:ident { $($field:ident: $type:ty,)+ .. }) => {
        const _: fn(&$name) = |value| {
            $(let _: &$type = &value.$field;)+
        };
    };
}

use {assert_fields, assert_traits};
