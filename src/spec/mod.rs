//! Names, versions, tags and the text formats of Python packaging. Touches nothing.
