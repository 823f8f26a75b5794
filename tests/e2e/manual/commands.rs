//! The commands and flags that the manual names, against those that the binary has.

use std::{collections::BTreeMap, path::Path};

use super::{
    assert_no,
    pages::{ROOT, pages},
};
use crate::harness::*;

/// The long flags of each command, such as "workers drain", as its help lists them.
fn flags_by_command(project: &Project) -> BTreeMap<String, Vec<String>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![String::new()]);
    while let Some(command) = pending.pop() {
        let help = project.convoke(&command.split_whitespace().chain(["--help"]).collect::<Vec<_>>(), 0).out;
        let listed = help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        pending.extend(
            names.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}").trim().to_owned()),
        );
        let options = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        found.insert(command, options.filter_map(|line| flags_in(line).next()).map(str::to_owned).collect());
    }
    found
}

fn flags_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '-')
        .filter(|word| word.len() > 2 && word.starts_with("--"))
}

#[test]
fn the_text_names_every_command_and_flag_and_no_other() {
    let (project, pages) = (Project::new(), pages());
    let (known, mut faults) = (flags_by_command(&project), Vec::new());
    assert!(known["run"].contains(&"--dry-run".into()) && known.contains_key("workers drain"));
    for page in &pages {
        for span in page.spans.iter().filter_map(|span| span.strip_prefix("convoke ")) {
            let command = known.iter().rfind(|(name, _)| format!("{span} ").starts_with(&format!("{name} ")));
            let is_sound = match command {
                Some((_, flags)) => flags_in(span).all(|flag| flags.iter().any(|it| it == flag)),
                // A hidden command, or a flag of the program itself.
                None => project.start(&span.split(' ').chain(["--help"]).collect::<Vec<_>>()).wait().0 == Some(0),
            };
            faults.extend((!is_sound).then(|| format!("{} names `convoke {span}`, which there is not", page.name)));
        }
    }

    let blocks = pages.iter().flat_map(|page| &page.blocks).map(|block| &block.text);
    let code: Vec<_> = pages.iter().flat_map(|page| &page.spans).chain(blocks).collect();
    let named: Vec<_> = code.iter().flat_map(|it| flags_in(it)).chain(["--help", "--version"]).collect();
    let reference = pages.iter().find(|page| page.name == "docs/cli.md").unwrap();
    for (command, flags) in known.iter().filter(|(command, _)| !command.is_empty()) {
        let first = command.split(' ').next();
        if !reference.spans.iter().any(|span| span.split(' ').next() == first) {
            faults.push(format!("docs/cli.md lacks `{command}`"));
        }
        let unnamed = flags.iter().filter(|flag| !named.contains(&flag.as_str()));
        faults.extend(unnamed.map(|flag| format!("no page names `{command} {flag}`")));
    }
    assert_no(faults);
}

/// The words of each simple command in a block, as far as they can be known without running it.
fn simple_commands(block: &str) -> Vec<Vec<String>> {
    let text = block
        .replace("\\\n", " ")
        .replace("<id>", "ID")
        .replace("<run id>", "ID")
        .replace("$(", "\n")
        .replace(')', " ");
    let lines = text.lines().filter_map(|line| {
        let words = shlex::split(line);
        assert!(words.is_some() || !line.contains("convoke "), "a quotation runs past the end of: {line}");
        words
    });
    let mut commands = Vec::new();
    for words in lines {
        for command in words.split(|word| ["|", "&&", "||", ">", ">>", "<", "&"].contains(&word.as_str())) {
            commands.push(command.iter().skip_while(|word| word.contains('=')).cloned().collect());
        }
    }
    commands
}

#[test]
fn the_commands_that_cannot_run_here_parse() {
    let (project, mut faults, mut parsed) = (Project::new(), Vec::new(), 0);
    for page in pages() {
        for block in page.blocks.iter().filter(|block| block.cannot_run) {
            assert_eq!(block.language, "sh", "{}: only commands may be left unrun", page.name);
            let text = block.text.replace("<id>", "ID").replace("<run id>", "ID");
            let mut checks = vec![(text.clone(), Process::spawn(project.program("bash").args(["-n", "-c", &text])))];
            for words in simple_commands(&block.text) {
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                match words[..] {
                    // Everything before `--help` is checked on the way to it.
                    ["convoke", ref rest @ ..] => {
                        checks.push((words.join(" "), project.start(&[rest, &["--help"]].concat())))
                    }
                    [program, ..] if program.contains('/') && !program.starts_with(['/', '$', '~', '.']) => {
                        let is_there = Path::new(ROOT).join(program).is_file();
                        faults.extend((!is_there).then(|| format!("{} runs {program}, which is not there", page.name)));
                    }
                    _ => {}
                }
            }
            parsed += checks.len();
            for (what, process) in checks {
                let (code, Output { err, .. }) = process.wait();
                faults.extend((code != Some(0)).then(|| format!("{}: {what}\n{err}", page.name)));
            }
        }
    }
    assert!(parsed > 0);
    assert_no(faults);
}
