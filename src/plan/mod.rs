//! Settings, toolchain and file list to a graph of steps. Touches nothing.

pub mod cmake_job;
