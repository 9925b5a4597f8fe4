//! xbuild turns a Python project with native parts into a wheel.
//!
//! A module imports only from those listed after it. `docs/architecture.md` gives the reasons.

pub mod cli;

pub mod ui;

pub mod pipeline;

pub mod init;

pub mod repair;

pub mod package;

pub mod cmake;

pub mod exec;

pub mod plan;

pub mod fetch;

pub mod detect;

pub mod manifest;

pub mod elf;

pub mod spec;

pub mod sys;
