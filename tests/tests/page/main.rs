//! The web page, in real Chromium.

mod browser;
mod canvas;
mod chat;
mod signing_in;
mod talk;
mod views;
