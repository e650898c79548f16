//! Decides what may run, be touched and be reached.
