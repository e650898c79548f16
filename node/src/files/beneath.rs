//! Reading, in our own process, from a folder that an agent can write.

use std::io::{self, Read};
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use nix::fcntl::OFlag;

use crate::paths::follow;

/// The first `max_bytes` of the regular file `name` under `root`, as text; `None` if there is no such file.
///
/// Links that stay inside `root` work. A link that leaves it, a file with a second hard link, and anything that could
/// block, such as a FIFO, are errors. `root` itself is trusted.
pub fn read_beneath(root: &Path, name: impl AsRef<Path>, max_bytes: usize) -> io::Result<Option<String>> {
    Ok(read_bytes_beneath(root, name, max_bytes)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Like [`read_beneath`], for a file of any kind.
pub fn read_bytes_beneath(root: &Path, name: impl AsRef<Path>, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let refusal = |why: &str| io::Error::new(io::ErrorKind::PermissionDenied, why);
    // cap-std refuses every absolute link, so those are followed here. It still has the last word, against a race.
    let root = follow(&std::path::absolute(root)?)?.real;
    let real = follow(&root.join(name))?.real;
    let inside = real.strip_prefix(&root).map_err(|_| refusal("it leads outside its folder"))?;
    let mut options = OpenOptions::new();
    options.read(true).custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits());
    let file = match Dir::open_ambient_dir(&root, ambient_authority()).and_then(|dir| dir.open_with(inside, &options)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(refusal("it is not a regular file"));
    }
    if metadata.nlink() > 1 {
        return Err(refusal("it has a second hard link, which may be outside its folder"));
    }
    let mut bytes = Vec::new();
    file.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_what_lies_inside_is_read() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, secret) = (scratch.path().join("root"), scratch.path().join("secret"));
        fs::create_dir_all(root.join("folder")).unwrap();
        fs::write(root.join("AGENTS.md"), "be kind").unwrap();
        fs::write(&secret, "secret").unwrap();
        symlink("AGENTS.md", root.join("relative")).unwrap();
        symlink(root.join("AGENTS.md"), root.join("absolute")).unwrap();
        symlink(&secret, root.join("out")).unwrap();
        symlink("..", root.join("up")).unwrap();
        fs::hard_link(&secret, root.join("hard")).unwrap();
        nix::unistd::mkfifo(&root.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        for name in ["AGENTS.md", "relative", "absolute"] {
            assert_eq!(read_beneath(&root, name, 100).unwrap().unwrap(), "be kind", "{name}");
        }
        assert_eq!(read_beneath(&root, "AGENTS.md", 2).unwrap().unwrap(), "be");
        assert_eq!(read_beneath(&root, "missing", 100).unwrap(), None);
        for name in ["out", "up/secret", "../secret", secret.to_str().unwrap(), "hard", "fifo", "folder"] {
            assert_eq!(read_beneath(&root, name, 100).unwrap_err().kind(), io::ErrorKind::PermissionDenied, "{name}");
        }
    }
}
