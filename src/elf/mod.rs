//! ELF bytes to facts, and edits to bytes. Touches nothing.
