//! The manual, held against the binary. CONTRIBUTING.md says what a page's author needs to know.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

mod commands;
mod pages;
mod session;

use std::{fs, path::Path};

use self::pages::{Page, ROOT, pages};
use crate::harness::*;

#[track_caller]
fn assert_no(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "the manual is at fault:\n\n{}", faults.join("\n\n"));
}

#[test]
fn every_link_leads_somewhere() {
    let pages = pages();
    let is_sound = |page: &Page, link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let own = Path::new(ROOT).join(&page.name);
        let Ok(path) = fs::canonicalize(if file.is_empty() { own } else { own.with_file_name(file) }) else {
            return false;
        };
        anchor.is_empty() || Page::read(&path).anchors.iter().any(|it| it == anchor)
    };
    assert_no(pages.iter().flat_map(|page| {
        let broken = page.links.iter().filter(|link| !link.contains("://") && !is_sound(page, link));
        broken.map(|link| format!("{} links to {link}, which is not there", page.name))
    }));
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read(&Path::new(ROOT).join("README.md"));
    let unlisted = pages().into_iter().filter(|page| page.name != readme.name && !readme.links.contains(&page.name));
    assert_no(unlisted.map(|page| format!("README.md does not link to {}", page.name)));
}

#[test]
fn every_configuration_loads() {
    let project = Project::new();
    project.set_env("ANTHROPIC_API_KEY", "the-key");
    let mut loaded = 0;
    for page in pages() {
        for block in page.blocks.iter().filter(|block| block.language == "toml") {
            project.write(project.state.join("config.toml"), &block.text);
            let (code, Output { err, .. }) = project.start(&["models"]).wait();
            assert_eq!(code, Some(0), "{} has a configuration that is refused:\n{}\n{err}", page.name, block.text);
            loaded += 1;
        }
    }
    assert!(loaded > 0);
}
