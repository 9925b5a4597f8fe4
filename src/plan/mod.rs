//! Settings, toolchain and file list to a graph of steps. Touches nothing.
