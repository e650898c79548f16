//! Where toolchains live, which parts of them are programs, and what they need when `HOME` is not the user's.

/// One way of installing tools. The other paths are relative to its root, and a `*` stands for any text in a name.
pub(super) struct Toolchain {
    /// The user's variable that moves the root.
    pub variable: Option<&'static str>,
    /// Whether the child gets that variable too. Not where the tool also keeps its caches there.
    pub exported: bool,
    /// Where the root usually is.
    pub roots: &'static [&'static str],
    /// Links among these are followed, so a toolchain that is linked in from elsewhere works.
    pub read: &'static [&'static str],
    /// Settings files that are readable unless they seem to hold a credential.
    pub settings: &'static [&'static str],
    /// Never readable, even where the root lies in a system folder.
    pub credentials: &'static [&'static str],
    /// Added to `PATH`, which is short for a service.
    pub programs: &'static [&'static str],
}

const WHOLE: Toolchain = Toolchain {
    variable: None,
    exported: false,
    roots: &[],
    read: &[""],
    settings: &[],
    credentials: &[],
    programs: &[],
};

const fn found_by(variable: &'static str, roots: &'static [&'static str]) -> Toolchain {
    Toolchain { variable: Some(variable), exported: true, roots, ..WHOLE }
}

/// The parts of a Unix prefix that hold programs and not settings or data.
pub(super) const PREFIX_PARTS: &[&str] = &["bin", "sbin", "lib", "lib64", "libexec", "include", "share"];

#[rustfmt::skip]
pub(super) const TOOLCHAINS: &[Toolchain] = &[
    Toolchain {
        read: &[
            "bin", "sbin", "lib", "include", "share", "opt", "Cellar", "Caskroom", "Frameworks", "Library", "Homebrew",
            "etc/ca-certificates", "etc/openssl*/cert.pem", "etc/openssl*/openssl.cnf", "etc/fonts",
        ],
        programs: &["bin"],
        ..found_by("HOMEBREW_PREFIX", &["/opt/homebrew", "/home/linuxbrew/.linuxbrew", "~/.linuxbrew"])
    },
    Toolchain { read: &["", "toolchains/*"], ..found_by("RUSTUP_HOME", &["~/.rustup"]) },
    // Cargo fails on a config that it can see and not read, and it looks in every folder above a project.
    Toolchain {
        exported: false,
        read: &["bin"],
        settings: &["config.toml", "config"],
        credentials: &["credentials.toml", "credentials"],
        programs: &["bin"],
        ..found_by("CARGO_HOME", &["~/.cargo"])
    },
    Toolchain { credentials: &["versions/node/*/etc/npmrc", ".npmrc"], ..found_by("NVM_DIR", &["~/.nvm"]) },
    Toolchain {
        credentials: &["node-versions/*/installation/etc/npmrc"],
        ..found_by("FNM_DIR", &["~/.local/share/fnm", "~/.fnm", "~/Library/Application Support/fnm"])
    },
    Toolchain {
        credentials: &["tools/image/node/*/etc/npmrc"],
        programs: &["bin"],
        ..found_by("VOLTA_HOME", &["~/.volta"])
    },
    Toolchain { exported: false, ..found_by("PNPM_HOME", &["~/.local/share/pnpm", "~/Library/pnpm"]) },
    Toolchain { roots: &["~/.npm-global"], read: &["bin", "lib"], programs: &["bin"], ..WHOLE },
    Toolchain {
        exported: false,
        read: &["bin", "install/global/node_modules"],
        programs: &["bin"],
        ..found_by("BUN_INSTALL", &["~/.bun"])
    },
    Toolchain { exported: false, read: &["bin"], programs: &["bin"], ..found_by("DENO_INSTALL", &["~/.deno"]) },
    Toolchain {
        read: &["", "versions/*"],
        credentials: &["versions/*/pip.conf"],
        programs: &["bin", "shims"],
        ..found_by("PYENV_ROOT", &["~/.pyenv"])
    },
    Toolchain {
        roots: &["~/miniconda3", "~/miniforge3", "~/anaconda3", "/opt/conda", "/opt/miniconda3", "/opt/anaconda3"],
        credentials: &[".condarc", "condarc", "envs/*/.condarc", "conda-meta/state", "envs/*/conda-meta/state"],
        ..WHOLE
    },
    // What uv, pipx and `npm --prefix` install for one user.
    Toolchain {
        roots: &["~/.local"],
        read: &["bin", "lib/node_modules", "share/uv/python", "share/uv/tools", "share/pipx/venvs", "pipx/venvs"],
        programs: &["bin"],
        ..WHOLE
    },
    Toolchain { programs: &["bin", "shims"], ..found_by("RBENV_ROOT", &["~/.rbenv"]) },
    Toolchain {
        credentials: &["installs/nodejs/*/etc/npmrc"],
        programs: &["shims"],
        ..found_by("ASDF_DATA_DIR", &["~/.asdf"])
    },
    Toolchain { credentials: &["installs/node/*/etc/npmrc"], ..found_by("MISE_DATA_DIR", &["~/.local/share/mise"]) },
    Toolchain { roots: &["~"], read: &[".tool-versions", ".python-version", ".ruby-version", "sdk/go*"], ..WHOLE },
    Toolchain { exported: false, programs: &["bin"], ..found_by("GOROOT", &["/usr/local/go"]) },
    Toolchain { exported: false, read: &["bin"], programs: &["bin"], ..found_by("GOPATH", &["~/go"]) },
    Toolchain {
        exported: false,
        read: &["candidates"],
        credentials: &["candidates/maven/*/conf/settings.xml"],
        ..found_by("SDKMAN_DIR", &["~/.sdkman"])
    },
    found_by("JAVA_HOME", &[]),
    Toolchain { roots: &["~/.ghcup"], read: &["bin", "ghc"], programs: &["bin"], ..WHOLE },
    // A private certificate authority that the user's own tools trust.
    found_by("SSL_CERT_FILE", &[]),
    found_by("NODE_EXTRA_CA_CERTS", &[]),
    found_by("REQUESTS_CA_BUNDLE", &[]),
    found_by("CURL_CA_BUNDLE", &[]),
];
