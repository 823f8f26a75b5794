//! `glob`: the files whose paths match a pattern.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{
    Arguments, Call, Reply,
    walk::{Findings, compile_glob, starting_point, walk},
};

const DEFAULT_LIMIT: usize = 500;

pub(super) fn glob(call: &Call<'_>, arguments: &Arguments) -> Reply {
    let pattern = arguments.text("pattern")?;
    let base = starting_point(call, arguments.optional_text("path")?.unwrap_or("."))?;
    let findings = Findings::new(arguments.count("limit")?.unwrap_or(DEFAULT_LIMIT));

    let (folder, rest) = split_off_folder(pattern);
    let root = match folder.starts_with(['~', '$']) && !base.join(folder).exists() {
        true => call.policy.readable(folder)?,
        false => call.policy.readable(&base.join(folder).to_string_lossy())?,
    };
    let matcher = compile_glob(&rest)?;
    let max_depth = (!rest.contains("**")).then(|| rest.matches('/').count() + 1);
    let total = AtomicUsize::new(0);
    walk(call, &root, max_depth, || {
        |entry| {
            let path = entry.path();
            if matcher.is_match(path.strip_prefix(&root).unwrap_or(Path::new(""))) {
                total.fetch_add(1, Ordering::Relaxed);
                if !findings.is_full_before(path) {
                    findings.add(path, vec![call.policy.display(path)]);
                }
            }
        }
    })?;
    Ok(match findings.page() {
        (text, true) => format!("{text}[{} files match. Narrow the pattern, or raise limit.]", total.into_inner()),
        (text, false) if text.is_empty() => "No files match.".into(),
        (text, false) => text,
    })
}

/// The folders that a pattern names outright, where the walk can start, and the pattern for what lies below them.
fn split_off_folder(pattern: &str) -> (&str, String) {
    if !pattern.contains('/') {
        return ("", format!("**/{pattern}"));
    }
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (folder, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    (folder, if rest.is_empty() || rest.ends_with('/') { format!("{rest}**") } else { rest.into() })
}
