//! The `cron` methods.

pub fn register(_methods: &mut super::Methods) {}
