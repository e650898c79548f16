//! What the shell may have been told by the commands so far. It only ever widens, so it holds on every path.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::Resolver;
use crate::arg::Shape;
use crate::resolver::normalize;

const MAX_FOLDERS: usize = 8;
const MAX_PATH_BYTES: usize = 1024;
const MAX_VARIABLES: usize = 32;
/// Always in the environment, as absolute paths.
pub(super) const FOLDER_VARIABLES: [&str; 2] = ["HOME", "PWD"];

#[derive(Clone, PartialEq)]
pub(super) struct State {
    pub folders: Folders,
    /// Variables that are sure to be set, oldest first.
    pub variables: Vec<(Rc<str>, Shape)>,
}

/// Where a command may run.
#[derive(Clone, PartialEq)]
pub(crate) enum Folders {
    OneOf(Rc<Vec<PathBuf>>),
    Unknown,
}

impl State {
    pub fn new(cwd: &Path) -> Self {
        let folders = if cwd.is_absolute() { Folders::OneOf(vec![cwd.to_owned()].into()) } else { Folders::Unknown };
        Self { folders, variables: FOLDER_VARIABLES.map(|name| (name.into(), Shape::ABSOLUTE_PATH)).into() }
    }

    pub fn shape(&self, name: &str) -> Shape {
        self.variables.iter().find(|(set, _)| **set == *name).map_or(Shape::ANY, |(_, shape)| *shape)
    }

    /// Notes a value that `name` may have. With `surely`, it is now known to be set.
    pub fn widen(&mut self, name: &str, shape: Shape, surely: bool) {
        if let Some((_, known)) = self.variables.iter_mut().find(|(set, _)| **set == *name) {
            *known = known.or(shape);
        } else if surely && self.variables.len() < MAX_VARIABLES {
            self.variables.push((name.into(), shape));
        }
    }
}

impl Folders {
    /// The one folder, with symlinks resolved.
    pub fn only(&self, resolver: &dyn Resolver) -> Option<PathBuf> {
        let Self::OneOf(folders) = self else { return None };
        let mut real = folders.iter().map(|folder| resolver.canonical(folder));
        let first = real.next()??;
        real.all(|other| other.as_ref() == Some(&first)).then_some(first)
    }

    pub(super) fn add(&mut self, other: &Self) {
        if let (Self::OneOf(folders), Self::OneOf(others)) = (&mut *self, other) {
            if Rc::ptr_eq(folders, others) {
                return;
            }
            for other in others.iter() {
                if !folders.contains(other) {
                    Rc::make_mut(folders).push(other.clone());
                }
            }
            if folders.len() <= MAX_FOLDERS {
                return;
            }
        }
        *self = Self::Unknown;
    }

    /// Where `cd target` leads. Bash removes `..` by name first, and leaves it to the kernel if that fails.
    pub(super) fn enter(&self, target: &str) -> Self {
        let starts = match self {
            _ if target.starts_with('/') => &[PathBuf::new()][..],
            Self::OneOf(folders) => &folders[..],
            Self::Unknown => return Self::Unknown,
        };
        let mut reached = Self::OneOf(Rc::default());
        for joined in starts.iter().map(|start| start.join(target)) {
            if joined.as_os_str().len() > MAX_PATH_BYTES {
                return Self::Unknown;
            }
            reached.add(&Self::OneOf(vec![normalize(&joined), joined].into()));
        }
        reached
    }
}
