//! Writes wheels, sdists and indexes.
