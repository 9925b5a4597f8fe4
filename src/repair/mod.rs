//! Makes a wheel or an installed package portable.
