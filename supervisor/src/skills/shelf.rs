//! Puts a skill where a session's sandbox can read it.
//!
//! A sandbox is never granted a path that some agent could turn into a link. Such a skill is copied, unless it is in
//! the session's own workspace.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;
use openclaw_node::WorkspaceAccess;
use parking_lot::Mutex;

use super::bundle::{Bundle, Contents, File};
use super::discover::{Place, Skill};
use super::gating::Rules;
use super::manifest;
use crate::home::create_private_dir;
use crate::inbox::Profile;

#[derive(Hash)]
pub struct Shelved {
    pub folder: PathBuf,
    pub needs_grant: bool,
    /// Of a copy. A running sandbox cannot see one that has been replaced.
    version: u64,
}

pub fn shelve(Rules { settings, agent, profile }: &Rules, skill: &Skill) -> Result<Shelved> {
    static WRITING: Mutex<()> = Mutex::new(());
    let has_workspace = **profile == Profile::Owner && agent.sandbox.workspace_access(false) != WorkspaceAccess::None;
    let is_own =
        |folder: &Path| has_workspace && agent.workspace.canonicalize().is_ok_and(|own| folder.starts_with(own));
    let in_place = |folder: &PathBuf, needs_grant| Ok(Shelved { folder: folder.clone(), needs_grant, version: 0 });
    let (bundle, shelf, name) = match &skill.place {
        Place::Fixed(folder) => return in_place(folder, true),
        Place::Exposed { folder, .. } if is_own(folder) => return in_place(folder, false),
        Place::Exposed { fence, folder } => {
            let name = format!("{}-{:08x}", skill.manifest.name, hash(folder) as u32);
            (read(fence, folder)?, "copies", name)
        }
        Place::Bundled(text) => {
            let file = File { content: text.as_bytes().to_vec(), is_program: false };
            (Bundle([(manifest::FILE.into(), file)].into()), "bundled", skill.manifest.name.clone())
        }
    };
    let top = settings.home.state.join("skill-cache");
    let (folder, _one_at_a_time) = (top.join(shelf).join(&name), WRITING.lock());
    if !read(&top, &folder).is_ok_and(|copy| copy == bundle) {
        create_private_dir(&top)?;
        bundle.write(&top, shelf.as_ref(), &name)?;
    }
    Ok(Shelved { folder, needs_grant: true, version: hash(&bundle) })
}

fn read(fence: &Path, folder: &Path) -> Result<Bundle> {
    Contents::of_folder(fence, folder)?.into_bundle(Path::new(""))
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
