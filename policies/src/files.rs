//! Which files an agent's file tools may read and write unasked.

use std::path::{Path, PathBuf};

use crate::display::{is_hidden, quote};
use crate::resolver::normalize;
use crate::{Ask, Decision, Resolver, Rule, Security, Verdict};

/// Files and folders that some program later runs, or reads commands from. They match at any depth.
#[rustfmt::skip]
const PROTECTED: &[&str] = &[
    // A `HEAD` file turns any folder into a repository, whose `config` git then obeys.
    ".git", "head", ".gitconfig", ".gitmodules", ".config/git", ".githooks", ".husky", ".pre-commit-config.yaml",
    "lefthook.yml", ".lefthook.yml", ".hg",
    ".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".opencode", "opencode.json", ".mcp.json",
    ".openclaw", ".openclaw-supervisor", ".openclaw-node", "openclaw.json", "exec-approvals.json",
    ".vscode", ".idea", ".zed", ".devcontainer",
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile", ".zshrc", ".zshenv",
    ".zprofile", ".zlogin", ".config/fish", ".envrc", ".ssh", ".ripgreprc",
    ".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml", ".npmrc", ".yarnrc", ".yarnrc.yml",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading, listing or searching.
    Read,
    /// Creating, changing or deleting.
    Write,
}

/// The folders of one agent. All paths are absolute.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileRules {
    pub workspace: PathBuf,
    /// Roots that may be read even with `workspace_only`.
    pub skills: Vec<PathBuf>,
    /// Further roots that may be read.
    pub readable: Vec<PathBuf>,
    /// Further roots that may be read and written.
    pub writable: Vec<PathBuf>,
    /// `tools.fs.workspaceOnly`: whatever is outside the workspace is denied.
    pub workspace_only: bool,
    /// `Full` turns each prompt into an allow, and leaves the rest to the sandbox.
    pub security: Security,
    /// `Off` turns each remaining prompt into a denial.
    pub ask: Ask,
}

/// Judges a file tool's access to `path`, which may be relative to `cwd`.
pub fn check(access: Access, path: &Path, cwd: &Path, rules: &FileRules, resolver: &dyn Resolver) -> Verdict {
    let verdict = judge(access, path, cwd, rules, resolver);
    match (verdict.decision, rules.security, rules.ask) {
        (Decision::Ask, Security::Full, _) => Verdict::allow(Rule::Security, "tools.exec.security is full"),
        (Decision::Ask, _, Ask::Off) => verdict.without_asking(),
        _ => verdict,
    }
}

fn judge(access: Access, path: &Path, cwd: &Path, rules: &FileRules, resolver: &dyn Resolver) -> Verdict {
    let word = path.to_string_lossy();
    let outside = |problem: &str| {
        let reason = format!("{} {problem}", quote(&word));
        if rules.workspace_only {
            return Verdict::deny(Rule::Workspace, &word, reason + ", and tools.fs.workspaceOnly is set");
        }
        let setting = if access == Access::Read { "read" } else { "write" };
        Verdict::ask(Rule::Workspace, &word, format!("{reason}; sandbox.{setting} adds folders"))
    };
    if word.starts_with('~') || word.contains('\0') {
        return outside("is not a plain path: spell it out from `/` or from the workspace");
    }

    let mut roots = vec![&rules.workspace];
    roots.extend(rules.skills.iter().filter(|_| access == Access::Read));
    if !rules.workspace_only {
        roots.extend(&rules.writable);
        roots.extend(rules.readable.iter().filter(|_| access == Access::Read));
    }
    roots.retain(|root| root.is_absolute());
    let real_roots: Vec<_> = roots.iter().filter_map(|root| resolver.canonical(root)).collect();

    // The kernel applies `..` after a symlink and most tools before it, so both readings must pass.
    let given = cwd.join(path);
    let tidied = normalize(&given);
    let (Some(by_kernel), Some(by_tool)) = (resolver.canonical(&given), resolver.canonical(&tidied)) else {
        return outside("cannot be resolved");
    };
    let below_root = |path: &Path| {
        let all_roots = real_roots.iter().chain(roots.iter().copied());
        all_roots.filter_map(|root| path.strip_prefix(root).ok().map(fold)).min_by_key(String::len)
    };
    if [&by_kernel, &by_tool].iter().any(|target| !real_roots.iter().any(|root| target.starts_with(root))) {
        return outside("leads outside the workspace");
    }
    let is_protected = |inner: String| PROTECTED.iter().any(|name| is_within(&inner, name));
    if access == Access::Write && [by_kernel, by_tool, tidied].iter().filter_map(|p| below_root(p)).any(is_protected) {
        let reason = format!("{} can make git, a shell, an editor or an agent run commands later", quote(&word));
        return Verdict::ask(Rule::ProtectedFile, &word, reason);
    }
    Verdict::allow(Rule::Workspace, "the file is within the agent's folders")
}

fn is_within(folded: &str, name: &str) -> bool {
    // Only a file named `HEAD` matters; folders of that name are common.
    if name == "head" { folded.ends_with("/head/") } else { folded.contains(&format!("/{name}/")) }
}

/// `/a/b/`, as a file system that ignores case and invisible characters compares it.
fn fold(path: &Path) -> String {
    let visible: String = path.to_string_lossy().chars().filter(|c| !is_hidden(*c)).collect();
    format!("/{}/", visible.to_uppercase().to_lowercase())
}
