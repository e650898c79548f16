//! The proxy and the model route, against servers that each test starts on loopback.
#![cfg(test)]

mod model;
mod proxy;
mod support;
