//! Finds tools and libraries. Each answer says where it came from.
