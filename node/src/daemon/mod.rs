//! The daemon that offers this machine to a supervisor.
