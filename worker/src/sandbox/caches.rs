//! The folders in which build tools keep what they have downloaded or compiled.
//!
//! Each is named on its own. Their parents also hold programs and settings (`~/.cargo/bin`, `~/.gradle/init.d`, the
//! scripts that shells keep in `~/.cache`), which would run later, outside the sandbox.

use std::{fs, path::PathBuf};

use super::environment::Environment;

/// Variables that name a cache outright.
const NAMED_BY: &str = "CARGO_TARGET_DIR CCACHE_DIR GOCACHE GOMODCACHE NPM_CONFIG_CACHE npm_config_cache PIP_CACHE_DIR \
    SCCACHE_DIR UV_CACHE_DIR YARN_CACHE_FOLDER";

pub(super) struct Cache {
    pub(super) path: PathBuf,
    program: Option<&'static str>,
}

impl Cache {
    /// Makes the folder if its program is installed, since that program could not make it from inside the sandbox.
    pub(super) fn is_ready(&self, environment: &Environment) -> bool {
        let is_wanted = || self.program.is_none_or(|program| environment.find_program(program).is_some());
        self.path.exists() || is_wanted() && fs::create_dir_all(&self.path).is_ok()
    }
}

pub(super) fn usual(environment: &Environment) -> Vec<Cache> {
    let named = NAMED_BY.split_whitespace().filter_map(|name| environment.path(name));
    let mut caches: Vec<_> = named.map(|path| Cache { path, program: None }).collect();
    let Some(home) = environment.path("HOME") else { return caches };

    let folder = |variable, default| environment.path(variable).unwrap_or_else(|| home.join(default));
    let xdg = folder("XDG_CACHE_HOME", ".cache");
    let (native, data) = if cfg!(target_os = "macos") {
        (home.join("Library/Caches"), home.join("Library"))
    } else {
        (xdg.clone(), folder("XDG_DATA_HOME", ".local/share"))
    };
    let table: [(_, _, &[&str]); _] = [
        ("bun", &home, &[".bun/install/cache"]),
        ("cargo", &folder("CARGO_HOME", ".cargo"), &["registry", "git"]),
        ("ccache", &native, &["ccache"]),
        ("composer", &native, &["composer"]),
        ("deno", &native, &["deno"]),
        ("dotnet", &home, &[".nuget/packages"]),
        ("go", &native, &["go-build"]),
        ("go", &folder("GOPATH", "go"), &["pkg/mod", "pkg/sumdb"]),
        ("golangci-lint", &native, &["golangci-lint"]),
        ("gradle", &folder("GRADLE_USER_HOME", ".gradle"), &["caches", "daemon", "native", "wrapper", ".tmp"]),
        ("mvn", &home, &[".m2/repository"]),
        ("npm", &home, &[".npm"]),
        ("npm", &native, &["node-gyp"]),
        ("pip3", &native, &["pip"]),
        ("pnpm", &native, &["pnpm"]),
        ("pnpm", &data, &["pnpm/store"]),
        ("poetry", &native, &["pypoetry/artifacts", "pypoetry/cache"]),
        ("sccache", &native, &["sccache"]),
        ("uv", &xdg, &["uv"]),
        ("yarn", &native, &["yarn"]),
        ("yarn", &home, &[".yarn/berry"]),
        ("zig", &xdg, &["zig"]),
    ];
    for (program, parent, names) in table {
        caches.extend(names.iter().map(|name| Cache { path: parent.join(name), program: Some(program) }));
    }
    caches
}
