//! The console's files.

use std::path::{Component, Path};

use axum::{
    extract::State,
    http::{
        HeaderMap, StatusCode, Uri,
        header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH},
    },
    response::{IntoResponse, Response},
};
use rust_embed::{Embed, EmbeddedFile};

use super::{Api, Console};

/// The files in this folder have a hash of their content in their names.
const HASHED: &str = "assets/";

#[derive(Embed)]
#[folder = "../web/dist"]
struct Bundle;

pub(super) async fn serve(State(api): State<Api>, uri: Uri, headers: HeaderMap) -> Response {
    let (console, path) = (&api.config.console, uri.path().trim_start_matches('/'));
    let is_hashed = path.starts_with(HASHED);
    // Any other path is one of the console's views.
    let Some(file) = find(console, path).or_else(|| if is_hashed { None } else { find(console, "index.html") }) else {
        let reason = match console {
            Console::Off => "The console is turned off, by OMP_WORKFLOW_WEB or the setting web.enabled.",
            _ => "There is no such file.",
        };
        return (StatusCode::NOT_FOUND, reason).into_response();
    };

    let hash: String = file.metadata.sha256_hash()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    // Weak, since it is the same with and without compression.
    let tag = format!("W/\"{hash}\"");
    let is_known = headers.get(IF_NONE_MATCH).is_some_and(|known| known == tag.as_str());
    let caching = if is_hashed { "public, max-age=31536000, immutable" } else { "no-cache" };
    let caching = [(ETAG, tag.as_str()), (CACHE_CONTROL, caching)];
    if is_known {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(CONTENT_TYPE, file.metadata.mimetype())], file.data).into_response()
}

fn find(console: &Console, path: &str) -> Option<EmbeddedFile> {
    match console {
        Console::Embedded => Bundle::get(path),
        Console::Folder(root) if Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) => {
            tokio::task::block_in_place(|| rust_embed::utils::read_file_from_fs(&root.join(path)).ok())
        }
        Console::Folder(_) | Console::Off => None,
    }
}
