//! Runs a graph of steps, and remembers their results.
