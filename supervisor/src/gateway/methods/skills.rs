//! The `skills` methods.

pub fn register(_methods: &mut super::Methods) {}
