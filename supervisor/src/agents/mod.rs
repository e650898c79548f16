//! Agents as running things: which one a session gets, where it is confined, and how it is kept warm.

mod cell;
pub mod choice;
mod launcher;
mod pool;
pub mod system_prompt;

pub use cell::{cell_spec, guest_folder, machine, protect, protection, remove_session_folders, service_cell_spec};
pub use launcher::{CellLauncher, NoChildren};
pub use pool::{Fingerprint, Kept, Pool, Warm};
